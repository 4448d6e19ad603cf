package main

import "github.com/spf13/cobra"

// helpTopics are the pages of `belljar help` that are about no one command. Each line after a title is a name and what it means.
func helpTopics() []*cobra.Command {
	return []*cobra.Command{{
		Use: "exit-codes", Short: "What each exit code means",
		Long: `Exit codes

0    The command did its work. A failed or contaminated trial is still a result.
1    Something that it checked does not hold, or trials are left unfinished.
2    The arguments or the input are faulty.
130  A signal stopped it.`,
	}, {
		Use: "environment", Short: "The environment variables that belljar reads",
		Long: `Environment variables

ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY  These hold the providers' keys.
BELLJAR_HOME  This folder replaces ~/.local/state/belljar and ~/.cache/belljar, or their XDG equivalents.
BELLJAR_CACHE  This folder replaces only the cache.
BELLJAR_DEBIAN_IMAGE  This image replaces debian:12-slim where Docker builds the Debian base.
BELLJAR_VIEW_TOKEN  This sets the viewer's access token.
DOCKER_HOST, DOCKER_CONTEXT, CONTAINER_HOST, CONTAINERD_ADDRESS, KUBECONFIG  These say where the engine is.
CONTAINERD_NAMESPACE, CONTAINERD_SNAPSHOTTER  These replace containerd's defaults, belljar and overlayfs.`,
	}}
}
