package docker_test

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"testing"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/client"
	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/sandbox"
	"github.com/belljar/belljar/sandbox/conformance"
	"github.com/belljar/belljar/sandbox/docker"
	"github.com/belljar/belljar/sandbox/sandboxtest"
)

func connect(t testing.TB) *client.Client {
	api, err := client.NewClientWithOpts(client.FromEnv, client.WithAPIVersionNegotiation())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { api.Close() })
	return api
}

func TestConformance(t *testing.T) { sandboxtest.Conformance(t, sandboxtest.Engine(t), lister(t)) }

func lister(t *testing.T) func(context.Context) ([]sandboxtest.Listed, error) {
	api := connect(t)
	return func(ctx context.Context) (all []sandboxtest.Listed, err error) {
		listed, err := api.ContainerList(ctx, container.ListOptions{All: true})
		for _, c := range listed {
			all = append(all, sandboxtest.Listed{Labels: c.Labels, Running: c.State == container.StateRunning})
		}
		return all, err
	}
}

func BenchmarkContainer(b *testing.B) { sandboxtest.Benchmark(b, sandboxtest.Engine(b)) }

func TestContainersThatShareHostFilesShareNothingElse(t *testing.T) {
	t.Parallel()
	engine, api, ctx := sandboxtest.Engine(t).(*docker.Engine), connect(t), t.Context()
	spec := sandbox.Spec{Image: sandboxtest.Image(t)}
	source := engine.AwaitHostFilesSource(spec)
	if info, _ := engine.Info(ctx); !strings.HasPrefix(info.Version, "20.10.") && source == "" {
		return
	}
	for _, check := range conformance.Checks() {
		if check.Name == "fresh containers" {
			_, err := check.Run(ctx, engine, spec.Image)
			require.NoError(t, err)
		}
	}
	if now := engine.AwaitHostFilesSource(spec); now != source || now == "" {
		t.Fatalf("the source was %q and is %q", source, now)
	}

	// A container still starts after the source is killed, and Close removes both the old and the new source.
	require.NoError(t, api.ContainerKill(ctx, source, "KILL"))
	box, err := sandbox.Open(ctx, engine, spec)
	require.NoError(t, err)
	require.NoError(t, box.Close())
	successor := engine.AwaitHostFilesSource(spec)
	require.NoError(t, engine.Close())
	for _, name := range []string{source, successor} {
		if _, err := api.ContainerInspect(ctx, name); !errdefs.IsNotFound(err) || source == successor {
			t.Errorf("%s after Close: %v", name, err)
		}
	}
}

func TestASupervisorThatRootKillsIsToldFromOneThatTheEngineStops(t *testing.T) {
	t.Parallel()
	engine, api, ctx := sandboxtest.Engine(t), connect(t), t.Context()
	name := strings.ToLower(rand.Text())
	for script, bySubject := range map[string]bool{"kill -TERM 1": true, "kill -SEGV 1": true, "true": false} {
		box, err := sandbox.Open(ctx, engine, sandbox.Spec{Image: sandboxtest.Image(t), WritableRoot: true, Name: name})
		require.NoError(t, err)
		process, err := box.Start(ctx, sandbox.Command{Argv: []string{"sh", "-c", script + "; sleep 600"}, Root: true})
		if !bySubject {
			ours, err := api.ContainerList(ctx, container.ListOptions{Filters: filters.NewArgs(filters.Arg("name", name))})
			require.NoError(t, err)
			require.Len(t, ours, 1)
			require.NoError(t, api.ContainerKill(ctx, ours[0].ID, "TERM"))
		}
		if err == nil {
			_, err = process.Wait()
		}
		require.Error(t, err)
		require.Equal(t, bySubject, errors.Is(err, sandbox.ErrSupervisorKilled), "%s: %v", script, err)
		require.NoError(t, box.Close())
	}
}
