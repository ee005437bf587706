name: drug-use
version: 1
description: Whether a social history records illicit or recreational drug use, now or in the past.

prompt:
  system: >-
    You abstract social histories. Read the note, then give the status of one habit of its
    patient in one word. Current: the patient does it now. Past: the patient did it and has
    stopped. None: the note denies it. Unknown: the note does not mention it.
  user: |-
    Note (date: {date}):
    {note}

    End of note.
    {sex}What is the patient's status for {phrase}?

options:
  - {label: yes, spellings: [Current, Past], side: positive}
  - {label: no, spellings: [None, Unknown], side: negative}

questions:
  drug_use: illicit or recreational drugs

decider: tgs
tgs: {alpha: 1.0, tau: 0.75}
