package containerd

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/containerd/containerd"
	"github.com/containerd/containerd/content"
	"github.com/containerd/containerd/errdefs"
	"github.com/containerd/containerd/images"
	"github.com/containerd/containerd/images/archive"
	"github.com/containerd/containerd/leases"
	"github.com/containerd/platforms"
	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/identity"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/belljar/belljar/sandbox"
	"github.com/belljar/belljar/sandbox/internal/containerspec"
)

// Load makes an image available. It reads the image's Blob, not its Archive.
func (e *Engine) Load(ctx context.Context, image sandbox.Image) error {
	_, err := e.snapshot(ctx, image)
	return err
}

// snapshot loads an image if needed, and returns the name of its unpacked snapshot. The name is a
// digest of the layers, so it cannot name another image.
func (e *Engine) snapshot(ctx context.Context, image sandbox.Image) (string, error) {
	return e.images.Name(image.Digest, func() (string, error) { return e.findOrUpload(ctx, image) })
}

func (e *Engine) findOrUpload(ctx context.Context, image sandbox.Image) (string, error) {
	name, err := e.findSnapshot(e.withNamespace(ctx), image)
	if errdefs.IsNotFound(err) {
		err = e.upload(e.withNamespace(ctx), image)
		if err == nil {
			name, err = e.findSnapshot(e.withNamespace(ctx), image)
		}
	}
	if err != nil {
		return "", fmt.Errorf("load image %s into containerd: %w", image.Digest, err)
	}
	return name, nil
}

func (e *Engine) findSnapshot(ctx context.Context, image sandbox.Image) (string, error) {
	record, err := e.client.ImageService().Get(ctx, containerspec.ImageName(image.Digest))
	if err != nil {
		return "", err
	}
	config, err := record.Config(ctx, e.client.ContentStore(), platforms.All)
	if err != nil {
		return "", err
	}
	if config.Digest.String() != image.ConfigDigest {
		return "", fmt.Errorf("its name is on another image: %w", errdefs.ErrNotFound)
	}
	layers, err := images.RootFS(ctx, e.client.ContentStore(), config)
	if err != nil {
		return "", err
	}
	name := identity.ChainID(layers).String()
	_, err = e.client.SnapshotService(e.snapshotter).Stat(ctx, name)
	return name, err
}

func (e *Engine) upload(ctx context.Context, image sandbox.Image) error {
	manifest, raw, err := containerspec.Manifest(image)
	if err != nil {
		return err
	}
	// The lease protects the blobs from garbage collection until the image's record refers to them.
	ctx, release, err := e.client.WithLease(ctx, leases.WithRandomID(), leases.WithExpiration(time.Hour))
	if err != nil {
		return err
	}
	defer func() { _ = release(context.WithoutCancel(ctx)) }() // It expires anyway.
	store := e.client.ContentStore()
	references := map[string]string{}
	for i, blob := range append(manifest.Layers, manifest.Config) {
		references[fmt.Sprint("containerd.io/gc.ref.content.", i)] = blob.Digest.String()
		source, _, err := image.Blob(blob.Digest.String())
		if err != nil {
			return err
		}
		err = content.WriteBlob(ctx, store, blob.Digest.String(), source, blob) // It skips a blob that the store has.
		source.Close()
		if err != nil {
			return err
		}
	}
	target := oci.Descriptor{MediaType: oci.MediaTypeImageManifest, Digest: digest.Digest(image.Digest), Size: int64(len(raw))}
	if err := content.WriteBlob(ctx, store, image.Digest, bytes.NewReader(raw), target, content.WithLabels(references)); err != nil {
		return err
	}
	record := images.Image{Name: containerspec.ImageName(image.Digest), Target: target}
	_, err = e.client.ImageService().Create(ctx, record)
	if errdefs.IsAlreadyExists(err) {
		_, err = e.client.ImageService().Update(ctx, record)
	}
	if err != nil {
		return err
	}
	return containerd.NewImageWithPlatform(e.client, record, platforms.All).Unpack(ctx, e.snapshotter)
}

func (e *Engine) findImage(ctx context.Context, ref string) (images.Image, error) {
	record, err := e.client.ImageService().Get(e.withNamespace(ctx), ref)
	if full, parseErr := reference.ParseDockerRef(ref); errdefs.IsNotFound(err) && parseErr == nil {
		record, err = e.client.ImageService().Get(e.withNamespace(ctx), full.String())
	}
	if errdefs.IsNotFound(err) {
		listed, _ := e.client.ImageService().List(e.withNamespace(ctx), fmt.Sprintf("target.digest==%q", ref))
		if len(listed) == 0 {
			return record, fmt.Errorf("containerd has no image %s in the namespace %s: %w", ref, e.namespace, fs.ErrNotExist)
		}
		return listed[0], nil
	}
	return record, err
}

// Resolve gives the digest of an image in the engine. If there is none, the error is an fs.ErrNotExist.
func (e *Engine) Resolve(ctx context.Context, ref string) (string, error) {
	record, err := e.findImage(ctx, ref)
	return record.Target.Digest.String(), err
}

// Save writes an image as `ctr images export` does. If there is none, the error is an fs.ErrNotExist.
func (e *Engine) Save(ctx context.Context, ref string, w io.Writer) error {
	record, err := e.findImage(ctx, ref)
	if err != nil {
		return err
	}
	platform := archive.WithPlatform(platforms.DefaultStrict())
	return e.client.Export(e.withNamespace(ctx), w, archive.WithManifest(record.Target, record.Name), platform)
}

// Unload removes an image that was loaded, by its manifest's digest. One that is absent is no error.
func (e *Engine) Unload(ctx context.Context, digest string) error {
	e.images.Forget(digest)
	return ignoreNotFound(e.client.ImageService().Delete(e.withNamespace(ctx), containerspec.ImageName(digest), images.SynchronousDelete()))
}

func ignoreNotFound(err error) error {
	if errdefs.IsNotFound(err) || status.Code(err) == codes.NotFound {
		return nil
	}
	return err
}
