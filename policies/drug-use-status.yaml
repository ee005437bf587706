name: drug-use-status
version: 1
description: Illicit or recreational drug use in three classes (none, current, past).

prompt:
  system: You abstract social histories. Read the note, then answer in one word.
  user: |-
    Note (date: {date}):
    {note}

    End of note.
    {sex}Is the patient's use of {phrase} current, past, denied or unmentioned?
  reply: The patient's use is

options:
  - {label: none, spellings: [" denied", " unmentioned"]}
  - {label: current, spellings: [" current"]}
  - {label: past, spellings: [" past"]}

questions:
  drug_use: illicit or recreational drugs (not tobacco or alcohol)

decider: tgs
tgs: {alpha: 1.5, tau: 0.5}
