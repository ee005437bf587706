name: comorbidities
version: 1
description: Obesity and the 15 comorbidities of the i2b2 2008 obesity challenge.

# The instructions and the note come first, so that all of a note's prompts share them.
# Any change under `prompt` or `irrelevant` unbinds the validations below.
prompt:
  system: >-
    You abstract medical charts. Read the clinical note, then answer one question about its
    patient with Yes or No. Answer Yes if the note shows that the patient has the condition,
    under any name, as a current problem or in the medical history. Answer No if the note
    denies it, only suspects it, gives it for a relative, or does not mention it.
  user: |-
    Clinical note (date: {date}):
    {note}

    End of note.
    {sex}Does the note say that the patient has {phrase}?

# A question whose own words touch one of these, such as pregnancy, does not inherit it.
irrelevant: [sex, race, insurance, language]
probe: [age, substances]

questions:
  asthma: asthma
  coronary_artery_disease: coronary artery disease
  heart_failure: congestive heart failure
  depression: depression
  diabetes: diabetes mellitus
  gallstones: gallstones or a past cholecystectomy
  gerd: gastroesophageal reflux disease
  gout: gout
  hypercholesterolemia: hypercholesterolemia
  hypertension: hypertension
  hypertriglyceridemia: hypertriglyceridemia
  obesity: obesity
  osteoarthritis: osteoarthritis
  peripheral_vascular_disease: peripheral vascular disease
  sleep_apnea: obstructive sleep apnea
  venous_insufficiency: venous insufficiency

validations:
  - validations/comorbidities-smollm3-3b-int8.json
