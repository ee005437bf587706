name: multiple-choice
version: 1
description: A question with four lettered options. An item's text holds them all.

prompt:
  system: You are sitting an examination. Each question has one best option.
  user: |-
    {note}

    {phrase}
  reply: "The best option is ("

options:
  - {label: a, spellings: [A]}
  - {label: b, spellings: [B]}
  - {label: c, spellings: [C]}
  - {label: d, spellings: [D]}

sex_probe: {}
evidence: 0

questions:
  answer: Give the letter of the best option.

decider: altas
