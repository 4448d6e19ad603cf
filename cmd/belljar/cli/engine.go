package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"

	"github.com/belljar/belljar/internal/debuglog"
	"github.com/belljar/belljar/orchestrator/freeze"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/sandbox"
	"github.com/belljar/belljar/sandbox/containerd"
	"github.com/belljar/belljar/sandbox/docker"
	"github.com/belljar/belljar/sandbox/kubernetes"
	"github.com/belljar/belljar/sandbox/podman"
	"github.com/belljar/belljar/traces/format"
)

// engineKind is a value of --engine.
type engineKind struct {
	name    string
	cluster bool // It takes the cluster flags in place of --runtime, and trials can wait for room on it.
	open    func(context.Context, *engineOptions) (sandbox.Runtime, error)
}

// engineKinds is the one list of engines. All other code knows an engine only by its sandbox.Info.
var engineKinds = []engineKind{
	{name: "docker", open: func(_ context.Context, o *engineOptions) (sandbox.Runtime, error) {
		return docker.Open(docker.Options{Runtime: o.runtime})
	}},
	{name: "containerd", open: func(_ context.Context, o *engineOptions) (sandbox.Runtime, error) {
		return containerd.Open(containerd.Options{Runtime: o.runtime})
	}},
	{name: "podman", open: func(ctx context.Context, o *engineOptions) (sandbox.Runtime, error) {
		return podman.Open(ctx, podman.Options{Runtime: o.runtime, Address: o.podmanAddress})
	}},
	{name: "kubernetes", cluster: true, open: func(_ context.Context, o *engineOptions) (sandbox.Runtime, error) {
		klog.SetLogger(klog.Logger{}) // client-go would log every closed stream to standard error.
		return kubernetes.Open(o.cluster)
	}},
}

func engineNames() (names []string) {
	for _, kind := range engineKinds {
		names = append(names, kind.name)
	}
	return names
}

// engineNamed returns a kind with no open function if there is no such engine.
func engineNamed(name string) engineKind {
	if i := slices.Index(engineNames(), name); i >= 0 {
		return engineKinds[i]
	}
	return engineKind{}
}

// engineOptions holds the flags that choose an engine.
type engineOptions struct {
	name         string
	runtime      string
	cluster      kubernetes.Options
	clusterFlags *pflag.FlagSet
	// podmanAddress is Docker's address, once Podman is found to answer there.
	podmanAddress string
}

// Set, String and Type make the options the value of --engine, so that they can be found from the command.
func (o *engineOptions) Set(name string) error { o.name = name; return nil }
func (o *engineOptions) String() string        { return o.name }
func (o *engineOptions) Type() string          { return "string" }

func engineOptionsOf(cmd *cobra.Command) *engineOptions {
	return cmd.Flag("engine").Value.(*engineOptions)
}

// ArchFlag adds --arch. The help text says whose architecture it is.
func ArchFlag(cmd *cobra.Command, arch *string, whose string) {
	cmd.Flags().StringVar(arch, "arch", "", "the "+whose+" architecture, amd64 or arm64 (default: the lock's, or this machine's)")
}

// EngineFlags adds the flags of a command that starts containers.
func EngineFlags(cmd *cobra.Command) {
	o := &engineOptions{name: "docker", clusterFlags: pflag.NewFlagSet("kubernetes", pflag.ContinueOnError)}
	cmd.Flags().Var(o, "engine", "container engine: "+strings.Join(engineNames(), ", "))
	CompleteFlag(cmd, "engine", engineNames())
	cmd.Flags().StringVar(&o.runtime, "runtime", "", "Docker's or Podman's runtime, or containerd's shim, if not the default")

	flags := o.clusterFlags
	flags.StringVar(&o.cluster.Context, "kube-context", "", "kubernetes: the kubeconfig's context, if not the current one")
	flags.StringVar(&o.cluster.Namespace, "namespace", "", "kubernetes: the pods' namespace, if not the context's")
	flags.StringVar(&o.cluster.Registry, "registry", "", "kubernetes: the `repository` to push images to, unless the nodes have them")
	flags.StringToStringVar(&o.cluster.NodeSelector, "node-selector", nil, "kubernetes: a `label=value` that nodes must have")
	flags.StringArrayVar(&o.cluster.Tolerations, "toleration", nil, "kubernetes: a `taint` to tolerate, as key[=value][:effect]")
	flags.StringVar(&o.cluster.RuntimeClass, "runtime-class", "", "kubernetes: the pods' runtime class")
	flags.StringArrayVar(&o.cluster.PullSecrets, "pull-secret", nil, "kubernetes: a `secret` for pulling from the registry")
	flags.StringVar(&o.cluster.SeccompProfile, "seccomp-profile", "",
		"kubernetes: the `path` of deploy/seccomp.json under the kubelets' seccomp folder")
	cmd.Flags().AddFlagSet(flags)
}

// OpenEngine connects to the chosen engine, makes sure that it answers, and removes the containers
// that a belljar process left there when it died. The caller closes it.
func OpenEngine(cmd *cobra.Command) (sandbox.Runtime, error) {
	if err := CheckEngineFlags(cmd); err != nil {
		return nil, err
	}
	options := engineOptionsOf(cmd)
	engine, info, err := options.open(cmd.Context(), options.name)
	if found, ok := errors.AsType[docker.PodmanError](err); ok {
		options.podmanAddress = found.Address
		engine, info, err = options.open(cmd.Context(), "podman")
	} else if err != nil && !cmd.Flags().Changed("engine") && options.runtime == "" && os.Getenv("DOCKER_HOST") == "" {
		engine, info, err = options.openInsteadOfDocker(cmd, err)
	}
	if err != nil {
		return nil, err
	}
	for _, limit := range info.Delegated {
		Progress(cmd, "warning: on %s, resources.%s is not enforced: the nodes' own settings decide that limit", info.Name, limit)
	}
	end := debuglog.Step("engine.sweep")
	removed, err := engine.Sweep(cmd.Context())
	end("removed", removed, "error", err)
	if removed > 0 {
		Progress(cmd, "removed %s that a dead belljar left", format.Plural(removed, "container"))
	}
	if err != nil {
		Progress(cmd, "warning: containers of a dead belljar may be left: %v", err)
	}
	return engine, nil
}

// openInsteadOfDocker opens the first other engine of this machine that answers, for a user who has not asked for Docker in any way.
func (o *engineOptions) openInsteadOfDocker(cmd *cobra.Command, failures error) (sandbox.Runtime, sandbox.Info, error) {
	for _, name := range []string{"containerd", "podman"} {
		engine, info, err := o.open(cmd.Context(), name)
		if err == nil {
			Progress(cmd, "Docker cannot be used, so belljar uses %s", name)
			return engine, info, nil
		} else if runtime.GOOS == "linux" {
			failures = errors.Join(failures, err)
		}
	}
	return nil, sandbox.Info{}, failures
}

// RequireLimits refuses an engine that would ignore one of a trial's limits, before a run has begun.
func RequireLimits(ctx context.Context, engine sandbox.Runtime) error {
	info, err := engine.Info(ctx)
	ignored := slices.DeleteFunc([]string{"cpus", "memory", "pids", "workspace"}, func(limit string) bool {
		return slices.Contains(info.Enforced, limit) || slices.Contains(info.Delegated, limit)
	})
	if err != nil || len(ignored) == 0 {
		return err
	}
	return fmt.Errorf("%s %s would ignore the limit on %s, so nothing was run: %s",
		info.Name, info.Version, strings.Join(ignored, ", "), info.LimitRemedy)
}

// warnOfDeadlock warns if the trials could fill a cluster and then deadlock, each waiting for a second pod.
func warnOfDeadlock(cmd *cobra.Command, lock *protocol.Lock, parallel int) {
	needsSecondPod := slices.ContainsFunc(lock.Protocol.Arms.Names(), func(arm string) bool {
		setup := lock.Setup("", arm)
		return setup.Gate != nil || setup.Review != nil
	})
	if needsSecondPod && engineNamed(engineOptionsOf(cmd).name).cluster {
		Progress(cmd, "warning: a gate or a review needs a second pod beside its trial's: "+
			"without room for at least %d pods, the trials can wait for each other for ever", parallel+1)
	}
}

// CheckEngineFlags refuses a flag that the chosen engine would ignore.
func CheckEngineFlags(cmd *cobra.Command) (err error) {
	o := engineOptionsOf(cmd)
	switch kind := engineNamed(o.name); {
	case kind.open == nil:
		err = fmt.Errorf("there is no engine %q: give --engine one of %s", o.name, strings.Join(engineNames(), ", "))
	case !kind.cluster:
		o.clusterFlags.VisitAll(func(flag *pflag.Flag) {
			if flag.Changed {
				err = fmt.Errorf("--%s is for Kubernetes: add --engine kubernetes, or leave it out", flag.Name)
			}
		})
	case o.runtime != "":
		err = fmt.Errorf("--runtime is not for Kubernetes: use --runtime-class %s", o.runtime)
	}
	return err
}

func (o *engineOptions) open(ctx context.Context, name string) (engine sandbox.Runtime, info sandbox.Info, err error) {
	end := debuglog.Step("engine.open", "engine", name)
	defer func() { end("version", info.Version, "error", err) }()
	engine, err = engineNamed(name).open(ctx, o)
	if err != nil {
		return nil, sandbox.Info{}, err
	}
	info, err = engine.Info(ctx)
	if err != nil {
		engine.Close()
		return nil, info, err
	}
	return engine, info, nil
}

// FreezeOptions returns the options of a command that may have to build images. The engine is opened only if
// a base needs it, and done closes it.
func FreezeOptions(cmd *cobra.Command) (options freeze.Options, done func()) {
	var engine sandbox.Runtime
	options.Log = func(line string) { Progress(cmd, "%s", line) }
	options.Engine = func() (_ sandbox.Runtime, err error) {
		if engine == nil {
			engine, err = OpenEngine(cmd)
		}
		return engine, err
	}
	return options, func() {
		if engine != nil {
			engine.Close()
		}
	}
}
