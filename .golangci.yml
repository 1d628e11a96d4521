version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    modernize:
      disable: [stringsbuilder] # For a few short strings, += reads better.
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      # Imports point one way: cmd, then the four parts, then internal, then specs.
      # A part's tests can start the real parts around it.
      rules:
        specs:
          files: ["${config-path}/specs/**", "!$test"]
          list-mode: lax
          allow: [gitfn.dev/gitfn/specs]
          deny: &others [{pkg: gitfn.dev/gitfn, desc: "imports point one way; see docs/architecture.md"}]
        fission:
          files: ["$all", "!$test", "!${config-path}/cmd/**", "!${config-path}/specs/fission/**", "!${config-path}/specs/fission.go"]
          list-mode: lax
          deny: [{pkg: gitfn.dev/gitfn/specs/fission, desc: "only specs/fission.go and the commands know Fission's formats"}]
        internal:
          files: ["${config-path}/internal/**", "!$test"]
          list-mode: lax
          allow: [gitfn.dev/gitfn/internal, gitfn.dev/gitfn/specs]
          deny: *others
        deploy:
          files: ["${config-path}/deploy/**", "!$test"]
          list-mode: lax
          allow: [gitfn.dev/gitfn/deploy, gitfn.dev/gitfn/internal, gitfn.dev/gitfn/specs]
          deny: *others
        reconciler:
          files: ["${config-path}/reconciler/**", "!$test"]
          list-mode: lax
          allow: [gitfn.dev/gitfn/reconciler, gitfn.dev/gitfn/internal, gitfn.dev/gitfn/specs]
          deny: *others
        router:
          files: ["${config-path}/router/**", "!$test"]
          list-mode: lax
          allow: [gitfn.dev/gitfn/router, gitfn.dev/gitfn/internal, gitfn.dev/gitfn/specs]
          deny: *others
        runtime:
          files: ["${config-path}/runtime/**", "!$test"]
          list-mode: lax
          allow: [gitfn.dev/gitfn/runtime, gitfn.dev/gitfn/internal, gitfn.dev/gitfn/specs]
          deny: *others
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
