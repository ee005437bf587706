name: diabetes-outreach
version: 1
description: Patients with diabetes and a second cardiovascular risk, seen in the last two years.
policy: comorbidities

# Put your own here. Every disclosure records them, and nothing runs or opens after the expiry.
protocol: EXAMPLE-QI-02
purpose: Inviting patients to a cardiovascular prevention clinic
expires: 2035-12-31

include:
  all:
    - {question: diabetes, within_days: 730, undocumented: no, confirm_from: 10}
    - name: a second risk
      any:
        - {question: hypertension, confirm_from: 10}
        - {question: hypercholesterolemia, confirm_from: 10}
        - {question: obesity, confirm_from: 10}

# They are under a cardiologist already.
exclude:
  question: heart_failure
  confirm_from: 10
