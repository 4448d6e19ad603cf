package protocol

import (
	"encoding/json"

	"github.com/belljar/belljar/images"
	"github.com/belljar/belljar/protocol/inputs"
)

// Image says what a container holds beside the client, the supervisor and the corpus.
// It has one source. With From empty and Archive and Dockerfile nil, that is Debian.
type Image struct {
	// Debian installs these packages on Debian 12, the default base.
	Debian []string `json:"debian,omitempty" guess:"packages,apt"`
	// From names an image in the engine or a registry.
	From string `json:"from,omitempty"`
	// Archive is an OCI layout or the output of `docker save`.
	Archive *Tree `json:"archive,omitempty" key:"built,single"`
	// Dockerfile is built with its folder as the context.
	Dockerfile *Dockerfile `json:"dockerfile,omitempty" key:"built"`
	// Files puts files or folders at absolute paths.
	Files map[string]*Tree `json:"files,omitempty" key:"built,single"`
	// Python installs Python packages.
	Python *Python `json:"python,omitempty" key:"built,aside"`
	// Require lists programs that must be present.
	Require []string `json:"require,omitempty"`
	// Deny lists programs to remove.
	Deny []string `json:"deny,omitempty"`
}

// Dockerfile is a build context and the name of the Dockerfile in it. In the file it is the Dockerfile's path.
type Dockerfile struct {
	Name    string `json:"name"`
	Context Tree   `json:"context"`

	from *inputs.Ref
}

// Python is a pinned Python environment.
type Python struct {
	// Requirements is a requirements file with hashes.
	Requirements *Text `json:"requirements,omitempty"`
	// Wheels holds wheel files.
	Wheels *Tree `json:"wheels,omitempty"`
}

// Corpus is the read-only tree at /corpus.
type Corpus struct {
	// Path is the folder to read.
	Path string `json:"path,omitempty"` // It and Git are empty in a lock.
	// Git and Commit name a repository and a revision to read it from.
	//
	// A lock has the commit's full id.
	Git    string `json:"git,omitempty"`
	Commit string `json:"commit,omitempty"`
	// Include and Exclude choose files by patterns that start at the root, such as `docs` or `**/testdata`. One like `*.md` matches at any
	// depth.
	Include []string `json:"include,omitempty"`
	Exclude []string `json:"exclude,omitempty"`
	// Require lists paths that must be present.
	Require []string `json:"require,omitempty"`
	Tree    Tree     `json:"tree" key:"locked,built"`
}

// ImageSpec is all that goes into one image, but for the supervisor.
type ImageSpec struct {
	Image Image `json:"image"`
	// Client is the client's kind, or empty where nothing has to be installed.
	Client        string `json:"client,omitempty"`
	ClientVersion string `json:"client_version,omitempty"`
	Corpus        *Tree  `json:"corpus,omitempty"`
	// KeepStart asks for ImagePin.Start.
	KeepStart bool `json:"keep_start,omitempty"`
	// KeepHistory leaves the image's Git repositories whole.
	KeepHistory bool `json:"keep_history,omitempty"`
	// OwnUsers says that trials run as the base's own users, so that belljar adds none.
	OwnUsers bool `json:"own_users,omitempty"`
}

// Key names the image in Lock.Images. Equal specs have equal keys.
func (s ImageSpec) Key() string { return digestOf(s)[:12] }

// ImagePin is an image as it was built for a lock.
type ImagePin struct {
	Digest       string `json:"digest"` // of the manifest
	ConfigDigest string `json:"config_digest"`
	Arch         string `json:"arch"`
	Base         string `json:"base,omitempty"` // what image.from resolved to
	// Client is the client's version and the integrity hash of its npm package.
	Client string `json:"client,omitempty"`
	// Env, Workdir and User are those of the base.
	Env     []string      `json:"env,omitempty"`
	Workdir string        `json:"workdir,omitempty"`
	User    string        `json:"user,omitempty"`
	Start   *images.Start `json:"start,omitempty"`
	// Inventory lists the image's tools, as inventory.Inventory has them.
	Inventory json.RawMessage `json:"inventory,omitempty"`
}

func (i Image) isDebian() bool { return i.From == "" && i.Archive == nil && i.Dockerfile == nil }

// Base is the image's source alone, without what is added to it or taken from it.
func (i Image) Base() Image {
	return Image{Debian: i.Debian, From: i.From, Archive: i.Archive, Dockerfile: i.Dockerfile}
}

// ScorerImage is the image of the model scorer, if there is one: the top level's base and the scorer's client.
func (l *Lock) ScorerImage() (ImageSpec, bool) {
	scoring := l.Protocol.Scoring
	if scoring == nil || scoring.Scorer == nil || scoring.Scorer.Client == nil {
		return ImageSpec{}, false
	}
	return ImageSpec{Image: l.Protocol.Image.Base(), KeepHistory: l.Protocol.GitHistory == wholeHistory}.with(*scoring.Scorer.Client), true
}
