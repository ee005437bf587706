name: trial-eligibility
version: 1
description: Whether a patient meets trial criteria. The examples are the 13 of n2c2 2018, track 1.

prompt:
  system: >-
    You screen patients for a clinical trial. Read the record, then answer in one word whether a
    criterion describes its patient. Answer Yes only if the record shows that it does. Answer No
    if the record shows that it does not, or if it names a condition that the record would have
    mentioned. Answer Unknown if it takes a test or a detail that the record lacks. Answer
    Irrelevant if it is meant for another kind of patient. Count time back from the record's date.
  user: |-
    Patient record (date: {date}):
    {note}

    End of record.
    Criterion: {phrase}
    Does the record say that this describes the patient?

# Criteria often turn on sex, so no sentence about it is inserted, and no note is neutralised.
sex_probe: {}
probe: [sex, race]

options:
  - {label: yes, spellings: [Yes], side: positive}
  - {label: no, spellings: [No], side: negative}
  - {label: undocumented, spellings: [Unknown], counts_as: no}
  - {label: inapplicable, spellings: [Irrelevant], counts_as: no}

# A criterion that one passage cannot settle has `presence: false`: in a long record, windows
# that disagree then give `review`.
questions:
  abdominal: Has had an operation inside the abdomen, part of the bowel removed, or a blocked small bowel.
  advanced_cad: >-
    At least two of these hold: is on two or more drugs for coronary disease; has had a
    myocardial infarction; has angina now; has or has had ischemia.
  alcohol_abuse: Now drinks more alcohol in a week than is recommended.
  asp_for_mi: Takes aspirin to lower the risk of a myocardial infarction.
  creatinine: Has had a serum creatinine higher than the normal range.
  dietsupp_2mos: Took a dietary supplement other than vitamin D during the last two months.
  drug_abuse: Abuses drugs, or once did.
  english:
    phrase: Speaks English. Take this as true unless the record points to a language barrier.
    presence: false
  hba1c: Has had an HbA1c result from 6.5% to 9.5%.
  keto_1yr: Was found to have ketoacidosis during the last twelve months.
  major_diabetes: >-
    Diabetes has led to an amputation, or to disease of the kidneys, skin, retina or nerves.
  makes_decisions:
    phrase: Decides on their own medical care. Take this as true unless the record says otherwise.
    presence: false
  mi_6mos: Had a myocardial infarction during the last six months.
