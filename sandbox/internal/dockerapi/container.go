package dockerapi

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"

	"github.com/belljar/belljar/sandbox"
	"github.com/belljar/belljar/sandbox/internal/containerspec"
)

// CreateFunc creates a container of that name and image, which each engine does in its own way.
type CreateFunc func(ctx context.Context, name, imageID string) error

// Run loads the image if needed, has a container created, connects to its standard streams and starts it.
func (c *Client) Run(ctx context.Context, spec sandbox.Spec, create CreateFunc) (*Container, error) {
	started, err := c.run(ctx, spec, create)
	if errdefs.IsNotFound(err) {
		c.images.Forget(spec.Image.Digest) // The engine has lost it since it was loaded.
		return c.run(ctx, spec, create)
	}
	return started, err
}

func (c *Client) run(ctx context.Context, spec sandbox.Spec, create CreateFunc) (*Container, error) {
	imageID, err := c.imageID(ctx, spec.Image)
	if err := cmp.Or(ctx.Err(), err); err != nil {
		return nil, err
	}
	// The calls are not cancelled: a cancelled one could still create its container after the removal below.
	uninterrupted, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*containerspec.CallTimeout)
	defer cancel()
	started := &Container{client: c, name: containerspec.Name(spec.Name)}
	err = create(uninterrupted, started.name, imageID)
	if err == nil {
		err = started.launch(uninterrupted)
	}
	if err := cmp.Or(err, ctx.Err()); err != nil {
		_ = started.Remove(context.WithoutCancel(ctx)) // If this fails, a later Sweep removes it.
		return nil, fmt.Errorf("start a container on %s: %w", c.Product, err)
	}
	return started, nil
}

// RefuseDroppedLimits returns an error if one of the warnings about a new container says that a limit does not apply.
func RefuseDroppedLimits(warnings []string) error {
	for _, warning := range warnings {
		if strings.Contains(warning, "discarded") || strings.Contains(warning, "not supported and ignored") {
			return fmt.Errorf("the engine would ignore a limit (%s): give it that cgroup controller, or use another engine", warning)
		}
	}
	return nil
}

// Container is a container and the connection that carries its standard streams.
type Container struct {
	client *Client
	name   string
	stream net.Conn
	reader *bufio.Reader // of stream
	unread int64         // bytes left in the current frame of standard output
	stderr containerspec.Tail
}

// Name is the container's name in the engine.
func (c *Container) Name() string { return c.name }

func (c *Container) launch(ctx context.Context) error {
	// Unless detachKeys is sent empty, which ContainerAttach cannot do, Podman looks for its escape sequence in the stream.
	const query = "stream=1&stdin=1&stdout=1&stderr=1&detachKeys="
	api := c.client.API
	stream, err := api.DialHijack(ctx, "/v"+api.ClientVersion()+"/containers/"+c.name+"/attach?"+query, "tcp", nil)
	if err != nil {
		return fmt.Errorf("attach: %w", err)
	}
	c.stream, c.reader = stream, bufio.NewReader(stream)
	return api.ContainerStart(ctx, c.name, container.StartOptions{})
}

// Read reads standard output. The connection interleaves frames of standard output and standard error.
// Each starts with eight bytes: the first is the stream's number, and the last four are the length.
func (c *Container) Read(p []byte) (int, error) {
	for c.unread == 0 {
		var header [8]byte
		if _, err := io.ReadFull(c.reader, header[:]); err != nil {
			return 0, err
		}
		length := int64(binary.BigEndian.Uint32(header[4:]))
		if header[0] == 1 {
			c.unread = length
		} else if _, err := io.CopyN(&c.stderr, c.reader, length); err != nil {
			return 0, err
		}
	}
	n, err := c.reader.Read(p[:min(int64(len(p)), c.unread)])
	c.unread -= int64(n)
	if errors.Is(err, io.EOF) && c.unread > 0 {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

func (c *Container) Write(p []byte) (int, error) { return c.stream.Write(p) }

func (c *Container) Close() error {
	if c.stream != nil {
		_ = c.stream.Close() // It fails only if it is closed already.
	}
	return nil
}

func (c *Container) waitForExit(ctx context.Context) error {
	stopped, failed := c.client.API.ContainerWait(ctx, c.name, container.WaitConditionNotRunning)
	select {
	case <-stopped:
		return nil
	case err := <-failed:
		return fmt.Errorf("wait for container %s: %w", c.name, err)
	}
}

func (c *Container) Exit(ctx context.Context) (sandbox.Exit, error) {
	if err := c.waitForExit(ctx); err != nil {
		return sandbox.Exit{}, err
	}
	inspected, err := c.client.API.ContainerInspect(ctx, c.name)
	if err != nil {
		return sandbox.Exit{}, fmt.Errorf("inspect container %s: %w", c.name, err)
	}
	state := inspected.State
	return sandbox.Exit{Code: state.ExitCode, OOMKilled: state.OOMKilled, Detail: cmp.Or(state.Error, c.stderr.String())}, nil
}

func (c *Container) Paused(ctx context.Context) bool {
	inspected, err := c.client.API.ContainerInspect(ctx, c.name)
	return err == nil && inspected.State.Paused
}

func (c *Container) Remove(ctx context.Context) error {
	c.Close()
	if c.stream != nil {
		grace, cancel := context.WithTimeout(ctx, containerspec.ExitGrace)
		defer cancel()
		_ = c.waitForExit(grace)
	}
	return c.client.remove(ctx, c.name)
}
