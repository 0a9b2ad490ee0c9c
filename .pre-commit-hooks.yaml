- id: devfix-check
  name: devfix check
  description: Report PyTorch device bugs.
  entry: devfix check
  language: python
  types_or: [python, jupyter]
  # Saves are paired with loads across the files of one run.
  require_serial: true
- id: devfix-fix
  name: devfix fix
  description: Rewrite PyTorch device bugs. The hook's environment has no torch to verify them with.
  entry: devfix fix --no-verify
  language: python
  types_or: [python, jupyter]
  require_serial: true
