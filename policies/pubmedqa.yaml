name: pubmedqa
version: 1
description: A yes or no research question about an abstract. An item's text holds both.

prompt:
  system: You appraise biomedical studies. Reply with one word, Yes or No.
  user: |-
    {note}

    {phrase}

sex_probe: {}

questions:
  answer: Going by the study's results, is the answer to that question Yes or No?

decider: tgs
tgs: {alpha: 1.0, tau: 0.75}
