name: paraphrased
version: 1
description: The comorbidities prompt in other words, to see whether a result depends on wording.

prompt:
  system: >-
    Your job is chart review. You will be shown a note and asked about one condition. Reply Yes
    when the note establishes that its patient has or has had that condition, whatever it calls
    it. Reply No when it is ruled out, merely considered, a family member's, or absent.
  user: |-
    Note, dated {date}:
    {note}

    That is the whole note.
    {sex}According to it, has this patient got {phrase}?

irrelevant: [sex, race, insurance, language]
probes: {share: 0}

questions:
  example: hypertension

decider: tgs
