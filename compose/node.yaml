# An offline executor node: it verifies a bundle, runs it on this machine's Docker engine, and exits.
#
#   export BUNDLE=$PWD/study.bundle RESULTS=$PWD/results
#   docker compose -f compose/node.yaml up --exit-code-from node
#
# It has no network. For a model server on this machine, set NETWORK=host and LOCK.
# NETWORK=host also gives the container this machine's name, which a bundle made with --node asks for.
#
#   BUNDLE, RESULTS  the bundle, and the folder for its run, as absolute paths
#   RUN              the run's name
#   PARALLEL         how many trials run at once
#   LOCK             the lock's hash, which a paid model needs
#   STATE            the folder of ledgers and caches
#   DOCKER_SOCKET    the engine that runs the trials
#   BELLJAR_IMAGE    the image that `make image` built. With BASE=IMAGE, an image that the engine has, that build needs no registry
services:
  node:
    image: ${BELLJAR_IMAGE:-belljar-cli}
    build:
      context: ..
      args:
        BASE: ${BASE:-buildpack-deps:bookworm-scm}
        BINARY: ${BINARY:-bin/belljar}
    command: [run, /study.bundle, "--out=${RUN:-run}", "--parallel=${PARALLEL:-1}", "--lock=${LOCK:-}"]
    working_dir: ${RESULTS:?set RESULTS to the absolute path of a folder for the run}
    network_mode: ${NETWORK:-none}
    # The host's process ids let belljar tell which containers were left by one that died.
    pid: host
    # A batch that stops is resumed by a person, never started again.
    restart: "no"
    stop_grace_period: 2m
    environment: [ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY]
    volumes:
      - ${DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
      - ${STATE:-/var/lib/belljar}:/var/lib/belljar
      - ${BUNDLE:?set BUNDLE to the absolute path of a bundle}:/study.bundle:ro
      - ${RESULTS}:${RESULTS}
