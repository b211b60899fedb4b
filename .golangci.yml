version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - lll
    - nolintlint
    - wastedassign
  settings:
    lll:
      line-length: 130 # the hard limit; aim for 120
      tab-width: 4
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
run:
  allow-serial-runners: true
