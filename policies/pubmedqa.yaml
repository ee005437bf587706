name: pubmedqa
version: 1
description: A yes or no research question about an abstract. An item's text holds both.

prompt:
  system: >-
    You appraise biomedical studies. Answer the research question as the authors would conclude
    from their results: Yes if the results bear it out, No if they show the opposite or no effect.
  user: |-
    {note}
    {phrase}

sex_probe: {}
evidence: 0

questions:
  answer: Give the authors' conclusion in one word, Yes or No.

tgs: {alpha: 1.0, tau: 0.75}

# The model is wrong about one time in six, so the default of 1.5% would send nearly all to review.
review: {max_error: 0.1}

validations:
  - validations/pubmedqa-smollm3-3b-int8.json
