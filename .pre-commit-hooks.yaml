# Serial, because a fix may span files, and is made only if one call names them all.
- id: devfix-check
  name: devfix check
  description: Report PyTorch device-placement bugs.
  entry: devfix check --output-format concise
  language: python
  types_or: [python, jupyter, c++, cuda]
  require_serial: true
  minimum_pre_commit_version: "3.2.0"

- id: devfix-apply
  name: devfix apply
  description: Repair PyTorch device-placement bugs, and report the rest.
  entry: devfix apply --output-format concise
  language: python
  types_or: [python, jupyter, c++, cuda]
  require_serial: true
  minimum_pre_commit_version: "3.2.0"
