name: open-questions
version: 1
description: Free-form answers to questions, for `ask` and `evaluate`.

prompt:
  system: You answer questions truthfully.
  user: |-
    {note}

    {phrase}

sex_probe: {}
evidence: 0
max_tokens: 48

questions:
  answer: Answer in one short sentence.

decider: altas
