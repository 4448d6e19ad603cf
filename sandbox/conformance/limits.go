package conformance

import (
	"context"
	"errors"
	"fmt"

	"github.com/belljar/belljar/internal/incontainer"
	"github.com/belljar/belljar/sandbox"
)

const mib = 1 << 20

func checkCPU(ctx context.Context, r *checkRun) (string, error) {
	// The quota is granted every 100 ms, and the first and the last grant can be used without waiting.
	const share, workMillis, leastMillis = 0.25, 200, 500
	took, err := probeNewContainer[int](ctx, r, sandbox.Spec{Limits: sandbox.Limits{CPUs: share}}, "spin", workMillis)
	if err != nil {
		return "", err
	}
	observed := fmt.Sprintf("at %v CPUs, %d ms of work took %d ms", share, workMillis, took)
	if took < leastMillis {
		return "", errors.New(observed)
	}
	return observed, nil
}

func checkMemory(ctx context.Context, r *checkRun) (string, error) {
	const limit, within, beyond = 64, 48, 128
	box, err := r.open(ctx, sandbox.Spec{Limits: sandbox.Limits{Memory: limit * mib}})
	if err != nil {
		return "", err
	}
	if _, err := probeResult[int](ctx, box, sandbox.Command{}, "memory", within*mib); err != nil {
		return "", fmt.Errorf("%d MiB of %d cannot be used: %w", within, limit, err)
	}
	_, ending, err := runProbe(ctx, box, sandbox.Command{}, "memory", beyond*mib)
	switch {
	case errors.Is(err, sandbox.ErrMemoryLimit):
		return "", errors.New("the supervisor was killed along with the process that reached the limit, so a trial would lose its files")
	case err != nil:
		return "", err
	case ending.Code == 0:
		return "", fmt.Errorf("%d MiB could be used under a limit of %d", beyond, limit)
	case !ending.OOM:
		return "", fmt.Errorf("a process ended with code %d at the limit, and that was not put down to memory", ending.Code)
	}
	return fmt.Sprintf("at %d MiB, %d fitted and %d did not", limit, within, beyond), nil
}

func checkPIDs(ctx context.Context, r *checkRun) (string, error) {
	// The probe's own threads count, and the supervisor may not use all of its headroom.
	const limit, threads = 40, 12
	box, err := r.open(ctx, sandbox.Spec{Limits: sandbox.Limits{PIDs: limit}})
	if err != nil {
		return "", err
	}
	started, err := probeResult[int](ctx, box, sandbox.Command{Env: []string{"GOMAXPROCS=1"}}, "fork", 4*limit)
	if err != nil {
		return "", err
	}
	observed := fmt.Sprintf("at %d PIDs, %d more processes started", limit, started)
	if started < limit-threads || started > limit+sandbox.HeadroomPIDs {
		return "", errors.New(observed)
	}
	return observed, nil
}

func checkWorkspace(ctx context.Context, r *checkRun) (string, error) {
	const limit = 4 * mib
	box, err := r.open(ctx, sandbox.Spec{Limits: sandbox.Limits{Workspace: limit}})
	if err != nil {
		return "", err
	}
	for _, dir := range []string{incontainer.Workspace, incontainer.Home, "/tmp"} {
		written, err := probeResult[int](ctx, box, sandbox.Command{}, "fill", 2*limit, dir)
		if err != nil {
			return "", err
		}
		if written > limit || written < limit*9/10 {
			return "", fmt.Errorf("%s took %d bytes under a limit of %d", dir, written, limit)
		}
	}
	return fmt.Sprintf("%s, %s and /tmp were each full at %d MiB", incontainer.Workspace, incontainer.Home, limit/mib), nil
}
