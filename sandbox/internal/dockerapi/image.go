package dockerapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/filters"
	images "github.com/docker/docker/api/types/image"
	"github.com/docker/docker/client"

	"github.com/belljar/belljar/sandbox"
	"github.com/belljar/belljar/sandbox/internal/containerspec"
)

// Load makes an image available.
func (c *Client) Load(ctx context.Context, image sandbox.Image) error {
	_, err := c.imageID(ctx, image)
	return err
}

// imageID loads an image if needed, and returns its id. The id is a digest, so it cannot name another image.
func (c *Client) imageID(ctx context.Context, image sandbox.Image) (string, error) {
	return c.images.Name(image.Digest, func() (string, error) { return c.findOrUpload(ctx, image) })
}

func (c *Client) findOrUpload(ctx context.Context, image sandbox.Image) (string, error) {
	id, err := c.find(ctx, image)
	if err == nil && id == "" {
		err = c.upload(ctx, image)
		if err == nil {
			id, err = c.find(ctx, image)
		}
	}
	if err == nil && id == "" {
		err = errors.New("its archive holds another image")
	}
	if err != nil {
		return "", fmt.Errorf("load image %s into %s: %w", image.Digest, c.Product, err)
	}
	return id, nil
}

// find tries both digests, because Docker's two image stores each use a different one as the id.
func (c *Client) find(ctx context.Context, image sandbox.Image) (string, error) {
	for _, id := range []string{image.ConfigDigest, image.Digest} {
		if _, err := c.API.ImageInspect(ctx, id); !errdefs.IsNotFound(err) {
			return id, err
		}
	}
	return "", nil
}

func (c *Client) upload(ctx context.Context, image sandbox.Image) error {
	if have := c.sharedLayers(ctx, image); have > 0 {
		if c.send(ctx, func(w io.Writer) error { return image.ArchiveFrom(w, have) }) == nil {
			return nil
		}
	}
	if image.Archive == nil {
		return errors.New("the engine does not have it, and there is no archive of it")
	}
	return c.send(ctx, image.Archive)
}

// sharedLayers is how many of an image's lowest layers need not be sent. It is only a hint.
func (c *Client) sharedLayers(ctx context.Context, image sandbox.Image) (have int) {
	if image.ArchiveFrom == nil {
		return 0
	}
	// Only Docker's classic store accepts an archive without the layers that it has. The other would load a broken image.
	system, err := c.API.Info(ctx)
	if err != nil || system.Driver != "overlay2" {
		return 0
	}
	listed, _ := c.API.ImageList(ctx, images.ListOptions{Filters: filters.NewArgs(filters.Arg("reference", "belljar"))})
	const maxInspected = 100
	for _, other := range listed[:min(len(listed), maxInspected)] {
		inspected, _ := c.API.ImageInspect(ctx, other.ID)
		theirs := inspected.RootFS.Layers
		for have < min(len(theirs), len(image.Layers)) && slices.Equal(theirs[:have+1], image.Layers[:have+1]) {
			have++
		}
	}
	return have
}

// send streams an archive to the engine. An error in writing the archive takes precedence over the engine's.
func (c *Client) send(ctx context.Context, archive func(io.Writer) error) error {
	r, w := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := archive(w)
		w.CloseWithError(err)
		written <- err
	}()
	response, err := c.API.ImageLoad(ctx, r, client.ImageLoadWithQuiet(true))
	if err == nil {
		err = ReadMessages(response.Body, func(Message) error { return nil })
	}
	r.Close()
	if writeErr := <-written; writeErr != nil && !errors.Is(writeErr, io.ErrClosedPipe) {
		return writeErr
	}
	return err
}

// Message is one of the progress messages of a load or a build.
type Message struct {
	ID, Stream, Error string
	Aux               json.RawMessage
}

// ReadMessages reads the body of a load or a build. Such a call answers 200 even if it fails, and reports the failure there.
func ReadMessages(body io.ReadCloser, take func(Message) error) error {
	defer body.Close()
	for decoder := json.NewDecoder(body); ; {
		var m Message
		if err := decoder.Decode(&m); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if m.Error != "" {
			return errors.New(strings.TrimSpace(m.Error))
		}
		if err := take(m); err != nil {
			return err
		}
	}
}

// Resolve gives the id of an image in the engine. If there is none, the error is an fs.ErrNotExist.
func (c *Client) Resolve(ctx context.Context, ref string) (string, error) {
	inspected, err := c.API.ImageInspect(ctx, ref)
	return inspected.ID, asNotExist(ref, err)
}

// Save writes an image as `docker save` does. If there is none, the error is an fs.ErrNotExist.
func (c *Client) Save(ctx context.Context, ref string, w io.Writer) error {
	id, err := c.Resolve(ctx, ref) // A name without a tag would save every tag.
	if err != nil {
		return err
	}
	archive, err := c.API.ImageSave(ctx, []string{id})
	if err != nil {
		return asNotExist(ref, err)
	}
	defer archive.Close()
	_, err = io.Copy(w, archive)
	return err
}

func asNotExist(ref string, err error) error {
	if errdefs.IsNotFound(err) {
		return fmt.Errorf("the engine has no image %s: %w", ref, fs.ErrNotExist)
	}
	return err
}

// Unload removes an image that was loaded, by its manifest's digest, or one that Build made, by its id.
// An image that is absent is no error, and one that a container uses is.
func (c *Client) Unload(ctx context.Context, digest string) error {
	c.images.Forget(digest)
	_, err := c.API.ImageRemove(ctx, containerspec.ImageName(digest), images.RemoveOptions{PruneChildren: true})
	if !errdefs.IsNotFound(err) {
		return err
	}
	// The build cache can return an image that the user has also built and tagged. That one must stay.
	inspected, err := c.API.ImageInspect(ctx, digest)
	if err == nil && len(inspected.RepoTags) == 0 {
		_, err = c.API.ImageRemove(ctx, digest, images.RemoveOptions{PruneChildren: true})
	}
	if errdefs.IsNotFound(err) {
		return nil
	}
	return err
}
