package dockerapi

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/client"
	"github.com/hashicorp/go-multierror"

	"github.com/belljar/belljar/sandbox/internal/containerspec"
	"github.com/belljar/belljar/sandbox/internal/owner"
)

// Client is a connection to an engine that serves Docker's API. An engine embeds it.
type Client struct {
	API     *client.Client
	Product string // the engine's name in messages

	images containerspec.LoadedImages // each by the engine's id
}

// Over returns a client that makes its connections with dial. It makes no call yet.
func Over(product string, dial func(ctx context.Context, _, _ string) (net.Conn, error)) (*Client, error) {
	host := client.WithHost("unix:///" + product) // It is only shown in errors.
	api, err := client.NewClientWithOpts(host, client.WithDialContext(dial), client.WithAPIVersionNegotiation())
	return &Client{API: api, Product: product}, err
}

// IsPodman says whether the engine that answers is Podman.
func (c *Client) IsPodman(ctx context.Context) bool {
	version, _ := c.API.ServerVersion(ctx) // An engine that does not answer has no components.
	return slices.ContainsFunc(version.Components, func(c types.ComponentVersion) bool { return strings.HasPrefix(c.Name, "Podman") })
}

// Sweep removes the containers whose owner has died.
func (c *Client) Sweep(ctx context.Context) (int, error) {
	listed, err := c.API.ContainerList(ctx, container.ListOptions{All: true, Filters: filters.NewArgs(filters.Arg("label", owner.Label))})
	if err != nil {
		return 0, fmt.Errorf("list %s's containers: %w", c.Product, err)
	}
	var removed int
	var failures *multierror.Error
	for _, found := range listed {
		if !owner.Dead(found.Labels[owner.Label], time.Unix(found.Created, 0), found.State == container.StateRunning) {
			continue
		}
		if err := c.remove(ctx, found.ID); err != nil {
			failures = multierror.Append(failures, err)
		} else {
			removed++
		}
	}
	return removed, failures.ErrorOrNil()
}

func (c *Client) remove(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(ctx, containerspec.CallTimeout)
	defer cancel()
	for {
		err := c.API.ContainerRemove(ctx, id, container.RemoveOptions{Force: true, RemoveVolumes: true})
		if err == nil || errdefs.IsNotFound(err) {
			return nil
		}
		// A conflict means that another removal is under way, or that the container is still stopping.
		if errdefs.IsConflict(err) {
			select {
			case <-time.After(50 * time.Millisecond):
				continue
			case <-ctx.Done():
			}
		}
		return fmt.Errorf("remove container %s: %w", id, err)
	}
}
