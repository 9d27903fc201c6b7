version: "2"

run:
  # Several checkouts, or several people, may lint at once.
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - gocheckcompilerdirectives
    - gocognit
    - gocritic
    - gosec
    - intrange
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        vip:
          files: ["**/vip/**/*.go", "**/vip/*.go"]
          list-mode: lax
          allow: [holdfast.dev/holdfast/vip]
          deny:
            - {pkg: holdfast.dev/holdfast, desc: vip imports nothing else of ours}
            - {pkg: k8s.io, desc: vip knows nothing of Kubernetes}
            - {pkg: sigs.k8s.io, desc: vip knows nothing of Kubernetes}
        election:
          files: ["**/vip/internal/election/*.go", "!$test"]
          list-mode: lax
          deny:
            - {pkg: net$, desc: the election has no socket}
            - {pkg: os$, desc: the election does no I/O}
            - {pkg: sync, desc: the election has no goroutine}
        healthcheck:
          files: ["**/healthcheck/**/*.go", "**/healthcheck/*.go"]
          list-mode: lax
          allow: [holdfast.dev/holdfast/healthcheck]
          deny:
            - {pkg: holdfast.dev/holdfast, desc: healthcheck imports nothing else of ours}
            - {pkg: k8s.io, desc: healthcheck knows nothing of Kubernetes}
        controller:
          files: ["**/controller/**/*.go", "**/controller/*.go"]
          list-mode: lax
          allow: [holdfast.dev/holdfast/controller, holdfast.dev/holdfast/healthcheck$, holdfast.dev/holdfast/vip$]
          deny:
            - {pkg: holdfast.dev/holdfast, desc: controller imports only the types of vip and healthcheck}
            - {pkg: sigs.k8s.io/controller-runtime, desc: use client-go's informers and work queues}
        daemon:
          files: ["**/daemon/**/*.go", "**/daemon/*.go"]
          list-mode: lax
          deny:
            - {pkg: holdfast.dev/holdfast/cmd, desc: cmd imports daemon and not the reverse}
        shipped:
          files: ["!$test", "!**/test/**/*.go", "!**/deploy/**/*.go", "!**/deploy/*.go"]
          list-mode: lax
          deny:
            - {pkg: os/exec, desc: shipped code never shells out}
            - {pkg: holdfast.dev/holdfast/test, desc: shipped code never imports the lab}
    exhaustive:
      default-signifies-exhaustive: true
    gocognit:
      min-complexity: 35
    gosec:
      excludes:
        - G104 # errcheck's job
        - G115 # flags every integer conversion, and kernel interfaces are made of them
        - G304 # users name the files that we read
        - G404 # jitter and simulation need no secure randomness
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: (^test/|_test\.go$)
        linters: [gosec, nosprintfhostport]
      # Raw system calls take pointers, and all of them are in this one file.
      - path: vip/internal/poll/socket\.go
        linters: [gosec]
        text: G103

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [holdfast.dev/holdfast]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
