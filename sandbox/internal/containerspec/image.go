package containerspec

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/belljar/belljar/sandbox"
)

// ImageName is what an engine calls the image with that manifest.
func ImageName(digest string) string {
	return "docker.io/library/belljar:" + strings.TrimPrefix(digest, "sha256:")
}

// LoadedImages remembers what an engine calls each image that it has, by the digest of its manifest. Its zero value is ready.
type LoadedImages struct {
	loading sync.Mutex
	names   sync.Map
}

// Name gives an image's name. If that is not known it calls load, for one image at a time.
func (l *LoadedImages) Name(digest string, load func() (string, error)) (string, error) {
	if name, ok := l.names.Load(digest); ok {
		return name.(string), nil
	}
	l.loading.Lock()
	defer l.loading.Unlock()
	name, err := load()
	if err == nil {
		l.names.Store(digest, name)
	}
	return name, err
}

// Forget is for an image that the engine no longer has.
func (l *LoadedImages) Forget(digest string) { l.names.Delete(digest) }

// Manifest returns an image's manifest, both parsed and raw, after checking it against the image's digests.
func Manifest(image sandbox.Image) (manifest oci.Manifest, raw []byte, err error) {
	if image.Blob == nil {
		return manifest, nil, errors.New("the engine does not have it, and its blobs are not at hand")
	}
	blob, _, err := image.Blob(image.Digest)
	if err != nil {
		return manifest, nil, err
	}
	defer blob.Close()
	raw, err = io.ReadAll(io.LimitReader(blob, 4<<20))
	if err != nil {
		return manifest, nil, err
	}
	err = json.Unmarshal(raw, &manifest)
	if err != nil || digest.FromBytes(raw).String() != image.Digest || manifest.Config.Digest.String() != image.ConfigDigest {
		return manifest, nil, fmt.Errorf("its manifest is that of another image, %s", digest.FromBytes(raw))
	}
	return manifest, raw, nil
}
