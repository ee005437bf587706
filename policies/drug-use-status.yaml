name: drug-use-status
version: 1
description: Illicit or recreational drug use in three classes (none, current, past).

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
  - {label: none, spellings: [None, Unknown]}
  - {label: current, spellings: [Current]}
  - {label: past, spellings: [Past]}

questions:
  drug_use: illicit or recreational drugs

decider: tgs
tgs: {alpha: 1.5, tau: 0.5}
