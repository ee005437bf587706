name: heart-failure-trial
version: 1
description: Pre-screening for a trial in heart failure with an ejection fraction of 40% or less.
policy: comorbidities

# Put your own here. Every disclosure records them, and nothing runs or opens after the expiry.
protocol: EXAMPLE-HF-01
purpose: Finding candidates for a coordinator to approach
expires: 2035-12-31

questions:
  heart_replaced: a heart transplant or a left ventricular assist device
  dialysis: kidney failure that is treated with dialysis

# The number is found and compared by code, because the model cannot tell 38% from 45%.
thresholds:
  ef_reduced:
    phrase: a left ventricular ejection fraction of 40% or less
    terms: [EF, LVEF, ejection fraction]
    units: ["%", percent, per cent]
    max: 40

include:
  all:
    - age: {min: 18}
    - {question: heart_failure, confirm_from: 10}
    - name: latest ejection fraction is 40% or less
      question: ef_reduced
      roll_up: latest
      within_days: 365

exclude:
  any:
    - {question: heart_replaced, confirm_from: 10}
    - {question: dialysis, confirm_from: 10}
    # The coordinator checks the kidneys of those who have no recent result.
    - {fact: egfr, below: 30, within_days: 180, undocumented: no}
