version: "2"
run:
  build-tags: [ disable_grpc_modules, long ]
linters:
  enable: [ bodyclose, depguard, errorlint, misspell, nilerr, nolintlint, revive, unconvert, usestdlibvars, wastedassign ]
  disable: [ govet ] # make lint runs go vet itself
  settings:
    # Imports go only down the layers of docs/architecture.md. Each rule lists the layers that one may import.
    depguard:
      rules:
        model:
          files: [ "**/internal/model/**", "!$test" ]
          list-mode: lax
          deny: &project [ { pkg: github.com/foz-stream/foz, desc: it is not in a layer below this one } ]
          allow:
            - github.com/foz-stream/foz/internal/model
        benthos:
          files: [ "**/internal/benthos/**", "!$test" ]
          list-mode: lax
          deny: *project
          allow:
            - github.com/foz-stream/foz/internal/model
            - github.com/foz-stream/foz/internal/benthos
        config:
          files: [ "**/internal/config/**", "!$test" ]
          list-mode: lax
          deny: *project
          allow:
            - github.com/foz-stream/foz/internal/model
            - github.com/foz-stream/foz/internal/benthos
            - github.com/foz-stream/foz/internal/config
        delivery:
          files: [ "**/internal/delivery/**", "!$test" ]
          list-mode: lax
          deny: *project
          allow:
            - github.com/foz-stream/foz/internal/model
            - github.com/foz-stream/foz/internal/benthos
            - github.com/foz-stream/foz/internal/config
            - github.com/foz-stream/foz/internal/delivery
        format:
          files: [ "**/internal/format/**", "!$test" ]
          list-mode: lax
          deny: *project
          allow:
            - github.com/foz-stream/foz/internal/model
            - github.com/foz-stream/foz/internal/format
        client:
          files: [ "**/internal/client/**", "!$test" ]
          list-mode: lax
          deny: *project
          allow:
            - github.com/foz-stream/foz/internal/model
            - github.com/foz-stream/foz/internal/benthos
            - github.com/foz-stream/foz/internal/config
            - github.com/foz-stream/foz/internal/delivery
            - github.com/foz-stream/foz/internal/client
        source:
          files: [ "**/internal/source/**", "!$test" ]
          list-mode: lax
          deny: *project
          allow:
            - github.com/foz-stream/foz/internal/model
            - github.com/foz-stream/foz/internal/benthos
            - github.com/foz-stream/foz/internal/config
            - github.com/foz-stream/foz/internal/delivery
            - github.com/foz-stream/foz/internal/format
            - github.com/foz-stream/foz/internal/client
            - github.com/foz-stream/foz/internal/source
        sink:
          files: [ "**/internal/sink/**", "!$test" ]
          list-mode: lax
          deny: *project
          allow:
            - github.com/foz-stream/foz/internal/model
            - github.com/foz-stream/foz/internal/benthos
            - github.com/foz-stream/foz/internal/config
            - github.com/foz-stream/foz/internal/delivery
            - github.com/foz-stream/foz/internal/format
            - github.com/foz-stream/foz/internal/client
            - github.com/foz-stream/foz/internal/sink
        function:
          files: [ "**/internal/function/**", "!$test" ]
          list-mode: lax
          deny: *project
          allow:
            - github.com/foz-stream/foz/internal/model
            - github.com/foz-stream/foz/internal/benthos
            - github.com/foz-stream/foz/internal/config
            - github.com/foz-stream/foz/internal/delivery
            - github.com/foz-stream/foz/internal/format
            - github.com/foz-stream/foz/internal/client
            - github.com/foz-stream/foz/internal/function
        components:
          files: [ "**/inputs/**", "**/outputs/**", "**/processors/**", "**/resources/**" ]
          list-mode: lax
          deny: [ { pkg: github.com/foz-stream/foz/internal/app, desc: another distribution must be able to take a component alone } ]
        plain-go:
          files: [ "**/internal/model/change/**", "**/internal/format/**" ]
          list-mode: lax
          deny:
            - { pkg: github.com/redpanda-data/benthos, desc: the change model and the formats are plain Go }
            - { pkg: github.com/foz-stream/foz/internal/model/message, desc: it imports Benthos }
        unsafe:
          files: [ $all, "!**/internal/benthos/engine/**", "!**/*_windows.go" ]
          list-mode: lax
          deny: [ { pkg: unsafe, desc: only internal/benthos/engine reaches past a public API } ]
  exclusions:
    presets: [ std-error-handling ]
    rules:
      # These stand in for what Foz supplies to a function.
      - path: foz_host\.go
        linters: [ revive ]
formatters:
  enable: [ gofmt, goimports ]
  settings:
    goimports:
      local-prefixes: [ github.com/foz-stream/foz ]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
