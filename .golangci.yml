version: "2"
linters:
  default: standard
  enable: [depguard, errorlint, misspell, unconvert, nolintlint, lll]
  exclusions:
    presets: [std-error-handling]
    rules:
      # Tests, and the packages that only they use, may import anything.
      - {linters: [depguard], path: '(_test\.go$|test/[^/]+\.go$)'}
  settings:
    lll: {line-length: 140, tab-width: 4}
    # Imports point down this list, by top folder:
    # cmd > viewer > orchestrator > scoring > audit > gateway > clients > modelapi > protocol > traces > sandbox > images > internal
    depguard:
      rules:
        viewer-imports-nothing-above-it:
          files: ["${config-path}/viewer/**"]
          deny:
            - &cmd {pkg: github.com/belljar/belljar/cmd}
        orchestrator-imports-nothing-above-it:
          files: ["${config-path}/orchestrator/**"]
          deny:
            [*cmd,
             &viewer {pkg: github.com/belljar/belljar/viewer}]
        scoring-imports-nothing-above-it:
          files: ["${config-path}/scoring/**"]
          deny:
            [*cmd, *viewer,
             &orchestrator {pkg: github.com/belljar/belljar/orchestrator}]
        audit-imports-nothing-above-it:
          files: ["${config-path}/audit/**"]
          deny:
            [*cmd, *viewer, *orchestrator,
             &scoring {pkg: github.com/belljar/belljar/scoring}]
        gateway-imports-nothing-above-it:
          files: ["${config-path}/gateway/**"]
          deny:
            [*cmd, *viewer, *orchestrator, *scoring,
             &audit {pkg: github.com/belljar/belljar/audit}]
        clients-imports-nothing-above-it:
          files: ["${config-path}/clients/**"]
          deny:
            [*cmd, *viewer, *orchestrator, *scoring, *audit,
             &gateway {pkg: github.com/belljar/belljar/gateway}]
        modelapi-imports-nothing-above-it:
          files: ["${config-path}/modelapi/**"]
          deny:
            [*cmd, *viewer, *orchestrator, *scoring, *audit, *gateway,
             &clients {pkg: github.com/belljar/belljar/clients}]
        protocol-imports-nothing-above-it:
          files: ["${config-path}/protocol/**"]
          deny:
            [*cmd, *viewer, *orchestrator, *scoring, *audit, *gateway, *clients,
             &modelapi {pkg: github.com/belljar/belljar/modelapi}]
        traces-imports-nothing-above-it:
          files: ["${config-path}/traces/**"]
          deny:
            [*cmd, *viewer, *orchestrator, *scoring, *audit, *gateway, *clients, *modelapi,
             &protocol {pkg: github.com/belljar/belljar/protocol}]
        sandbox-imports-nothing-above-it:
          files: ["${config-path}/sandbox/**"]
          deny:
            [*cmd, *viewer, *orchestrator, *scoring, *audit, *gateway, *clients, *modelapi, *protocol,
             &traces {pkg: github.com/belljar/belljar/traces}]
        images-imports-nothing-above-it:
          files: ["${config-path}/images/**"]
          deny:
            [*cmd, *viewer, *orchestrator, *scoring, *audit, *gateway, *clients, *modelapi, *protocol, *traces,
             &sandbox {pkg: github.com/belljar/belljar/sandbox}]
        internal-imports-nothing-above-it:
          files: ["${config-path}/internal/**"]
          deny:
            [*cmd, *viewer, *orchestrator, *scoring, *audit, *gateway, *clients, *modelapi, *protocol, *traces, *sandbox,
             &images {pkg: github.com/belljar/belljar/images}]
        only-the-command-line-chooses-an-engine:
          files: ["!${config-path}/cmd/**"]
          deny:
            - {pkg: github.com/belljar/belljar/sandbox/containerd}
            - {pkg: github.com/belljar/belljar/sandbox/docker}
            - {pkg: github.com/belljar/belljar/sandbox/kubernetes}
            - {pkg: github.com/belljar/belljar/sandbox/podman}
        reading-a-run-needs-no-engine:
          files: ["${config-path}/viewer/**", "${config-path}/scoring/**", "${config-path}/audit/**", "${config-path}/traces/**"]
          deny:
            - {pkg: github.com/belljar/belljar/sandbox$}
        # Nothing else is embedded for compiling it.
        the-supervisor-stays-small:
          files: ["**/cmd/belljar-supervisor/*.go", "**/sandbox/guest/**", "**/sandbox/wire/*.go"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/hashicorp/yamux
            - github.com/belljar/belljar/sandbox/guest
            - github.com/belljar/belljar/sandbox/wire
            - golang.org/x/sys
        # These modules have successors under other paths, so each stays with its engine.
        docker-stays-with-its-engine:
          files: ["!**/sandbox/docker/*.go", "!**/sandbox/internal/dockerapi/*.go"]
          deny:
            - {pkg: github.com/docker/docker}
        containerd-has-one-importer:
          files: ["!**/sandbox/containerd/*.go"]
          deny:
            - {pkg: github.com/containerd/containerd}
formatters:
  enable: [gofmt]
