name: drug-use
version: 1
description: Whether a social history records illicit or recreational drug use, now or in the past.

prompt:
  system: You abstract social histories. Read the note, then answer in one word.
  user: |-
    Note (date: {date}):
    {note}

    End of note.
    {sex}Is the patient's use of {phrase} current, past, denied or unmentioned?
  reply: The patient's use is

options:
  - {label: no, spellings: [" denied", " unmentioned"], side: negative}
  - {label: yes, spellings: [" current", " past"], side: positive}

questions:
  drug_use: illicit or recreational drugs (not tobacco or alcohol)

decider: tgs
tgs: {alpha: 1.0, tau: 0.75}
