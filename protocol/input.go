package protocol

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/belljar/belljar/internal/filename"
	"github.com/belljar/belljar/protocol/inputs"
	"github.com/belljar/belljar/protocol/tasks"
	"github.com/belljar/belljar/protocol/yamlfile"
)

// Source holds locked bytes by their SHA-256: the files at a freeze, a run's blobs or a bundle.
// For bytes that it lacks, such as a withheld private input, Open's error is fs.ErrNotExist.
type Source interface {
	Open(sha256 string) (io.ReadCloser, error)
}

// Memory is a Source of bytes in memory.
type Memory map[string][]byte

// Add stores bytes and returns their Input.
func (m Memory) Add(data []byte) Input {
	input := Input{SHA256: digest(data), Size: int64(len(data))}
	m[input.SHA256] = data
	return input
}

// Open implements Source.
func (m Memory) Open(sha256 string) (io.ReadCloser, error) {
	data, ok := m[sha256]
	if !ok {
		return nil, fmt.Errorf("input %.12s: %w", sha256, fs.ErrNotExist)
	}
	return io.NopCloser(bytes.NewReader(data)), nil
}

// Input identifies locked bytes by their hash.
type Input struct {
	SHA256 string `json:"sha256"`
	Size   int64  `json:"size"`
	// Private says that a shared copy may hold only the hash.
	Private bool `json:"private,omitempty"`
	// Commit is the Git commit that the bytes were read from, if any.
	Commit string `json:"commit,omitempty"`

	from *inputs.Ref // where the protocol says that the bytes are
}

// Text is an input that is text: UTF-8 with LF line ends, however its file was saved.
// In the file it is a path, {text: …} or {git: DIR, commit: REV, path: FILE}.
type Text struct{ Input }

// Secret is a private string. In the file it is the string itself.
type Secret struct{ Input }

// Open streams the bytes. The last Read fails if they are not the locked ones.
func (in Input) Open(source Source) (io.ReadCloser, error) {
	r, err := source.Open(in.SHA256)
	if err != nil {
		return nil, err
	}
	return &verifyingReader{ReadCloser: r, want: in, left: in.Size, hash: sha256.New()}, nil
}

// Read returns the bytes, checked against their hash.
func (in Input) Read(source Source) ([]byte, error) {
	r, err := in.Open(source)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}

// Content returns the text. A nil Text is empty.
func (t *Text) Content(source Source) (string, error) {
	if t == nil {
		return "", nil
	}
	data, err := t.Read(source)
	return string(data), err
}

// verifyingReader fails unless it reads exactly the bytes of an Input.
type verifyingReader struct {
	io.ReadCloser
	want Input
	left int64
	hash hash.Hash
}

func (v *verifyingReader) Read(p []byte) (int, error) {
	n, err := v.ReadCloser.Read(p)
	v.hash.Write(p[:n])
	v.left -= int64(n)
	if v.left < 0 || err == io.EOF && hex.EncodeToString(v.hash.Sum(nil)) != v.want.SHA256 {
		return 0, fmt.Errorf("input %.12s no longer has the bytes that were locked: restore it, or freeze again", v.want.SHA256)
	}
	return n, err
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func digestOf(value any) string { return digest(encode(value, "")) }

// encode writes JSON for the types of this package, all of which can be written.
func encode(value any, indent string) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	return out.Bytes()
}

// inlineText gives a text that has yet to be hashed.
func inlineText(text string) *Text { return &Text{Input{from: &inputs.Ref{Text: &text}}} }

// Tree is an input that is a folder, or one file. Its own bytes are its manifest.
// In the file it is a path, {text: {NAME: CONTENTS}} or {git: DIR, commit: REV, path: DIR}.
type Tree struct {
	Input
	Files int   `json:"files"`
	Bytes int64 `json:"bytes"`
}

// Patch is what a unified diff makes of a task's files. In the file it is the diff, as a Text.
type Patch struct {
	// Files holds, whole, those that it adds or changes. Removed has the paths of those that it removes, each ended by a NUL.
	Files   *Tree `json:"files"`
	Removed *Text `json:"removed,omitempty"`

	from *inputs.Ref
}

// DecodeYAML implements yamlfile.Custom.
func (p *Patch) DecodeYAML(r yamlfile.Decoder, node *yaml.Node, key string) {
	p.from = decodeReference(r, node, key, true)
}

// Entry is a file, link or empty folder of a tree.
type Entry inputs.Entry

// Input identifies the bytes of an entry that is a file.
func (e Entry) Input() Input { return Input{SHA256: e.SHA256, Size: e.Size} }

// manifestLine is an Entry as a manifest holds it. Escaped says that its path and link are written as filename.Escape does.
type manifestLine struct {
	Entry
	Escaped bool `json:"escaped,omitempty"`
}

const manifestHeader = `{"belljar_tree":1}` + "\n"

// NewTree stores the manifest of entries, which must be sorted by path, and returns its Tree.
func (m Memory) NewTree(entries []Entry) Tree {
	var tree Tree
	manifest := bytes.NewBufferString(manifestHeader)
	for _, entry := range entries {
		escaped := filename.Escape(&entry.Path, &entry.Link)
		manifest.Write(encode(manifestLine{entry, escaped}, ""))
		if !entry.Dir {
			tree.Files++
			tree.Bytes += entry.Size
		}
	}
	tree.Input = m.Add(manifest.Bytes())
	return tree
}

// Entries reads the manifest. No entry's path leaves the tree or passes through a link.
func (t Tree) Entries(source Source) ([]Entry, error) {
	manifest, err := t.Read(source)
	if err != nil {
		return nil, err
	}
	lines, ok := bytes.CutPrefix(manifest, []byte(manifestHeader))
	if !ok {
		return nil, fmt.Errorf("input %.12s is not a manifest that this belljar reads: use the belljar that froze it", t.SHA256)
	}
	var entries []Entry
	taken := map[string]bool{}
	for line := range bytes.Lines(lines) {
		var stored manifestLine
		if err := json.Unmarshal(line, &stored); err != nil {
			return nil, fmt.Errorf("manifest %.12s: %w", t.SHA256, err)
		}
		entry := stored.Entry
		if stored.Escaped {
			filename.Unescape(&entry.Path, &entry.Link)
		}
		ok := fs.ValidPath(stored.Path) && (entries == nil || entries[len(entries)-1].Path < entry.Path)
		for dir := entry.Path; ok && dir != "."; {
			dir = path.Dir(dir)
			ok = !taken[dir]
		}
		if !ok {
			return nil, fmt.Errorf("manifest %.12s: %q is out of place: freeze the protocol again", t.SHA256, entry.Path)
		}
		taken[entry.Path] = true
		entries = append(entries, entry)
	}
	return entries, nil
}

// FindEntry gives the place of a path among sorted entries, or the place where it would be.
func FindEntry(entries []Entry, name string) (int, bool) {
	return slices.BinarySearchFunc(entries, name, func(e Entry, name string) int { return strings.Compare(e.Path, name) })
}

// textSource and treeSource are the long forms of a Text and a Tree.
type (
	textSource struct {
		Text *string `json:"text"`
		treeSource
	}
	treeSource struct {
		Git    string `json:"git"`
		Commit string `json:"commit"`
		Path   string `json:"path"`
	}
)

func decodeReference(r yamlfile.Decoder, node *yaml.Node, key string, isText bool) *inputs.Ref {
	var long textSource
	switch {
	case node.Kind == yaml.ScalarNode:
		long.Path = node.Value
	case isText && r.Expect(node, key, yaml.MappingNode, "a file's path, or {text: …}"):
		r.DecodeFields(node, &long, key)
	case !isText && r.Expect(node, key, yaml.MappingNode, "a path"):
		r.DecodeFields(node, &long.treeSource, key)
	}
	if !isText && long.Git != "" {
		long.Path = cmp.Or(long.Path, ".")
	}
	switch {
	case !r.Intact(key):
	case long.Text != nil && long.treeSource != treeSource{}:
		r.Reject(node, key, "has both text and a file: keep one")
	case long.Text == nil && long.Path == "":
		r.Reject(node, key, "names no file: give a path")
	case (long.Git == "") != (long.Commit == ""):
		r.Reject(node, key, "git and commit go together: give both, as in {git: ../repository, commit: HEAD}")
	default:
		return &inputs.Ref{Path: long.Path, Text: long.Text, Git: long.Git, Commit: long.Commit}
	}
	return nil
}

// DecodeYAML implements yamlfile.Custom.
func (t *Text) DecodeYAML(r yamlfile.Decoder, node *yaml.Node, key string) {
	t.from = decodeReference(r, node, key, true)
}

// Spelling implements yamlfile.Spelled.
func (*Text) Spelling() string { return "{text: …} or a file's path" }

// DecodeYAML implements yamlfile.Custom.
func (t *Tree) DecodeYAML(r yamlfile.Decoder, node *yaml.Node, key string) {
	texts := yamlfile.Member(node, "text")
	if texts == nil {
		t.from = decodeReference(r, node, key, false)
		return
	}
	var inline struct {
		Text map[string]string `json:"text"`
	}
	if texts.Kind != yaml.ScalarNode {
		r.DecodeFields(node, &inline, key)
	} else if json.Unmarshal([]byte(texts.Value), &inline.Text) != nil && !tasks.Placeholder.MatchString(texts.Value) {
		r.Reject(node, key, "gives no file's name: write {text: {NAME: CONTENTS}}")
	}
	t.from = &inputs.Ref{Files: inline.Text}
}

// minSecretLength refuses canaries that would match by chance.
const minSecretLength = 4

// DecodeYAML implements yamlfile.Custom.
func (s *Secret) DecodeYAML(r yamlfile.Decoder, node *yaml.Node, key string) {
	if !r.Expect(node, key, yaml.ScalarNode, "the string itself") {
		return
	}
	if len(node.Value) < minSecretLength {
		r.Reject(node, key, "is so short that it would match by chance: use a long random string")
		return
	}
	s.from = &inputs.Ref{Text: &node.Value}
}

func decodePath(r yamlfile.Decoder, node *yaml.Node, key string) *inputs.Ref {
	if !r.Expect(node, key, yaml.ScalarNode, "a path") {
		return nil
	}
	return decodeReference(r, node, key, false)
}

// DecodeYAML implements yamlfile.Custom.
func (d *Dockerfile) DecodeYAML(r yamlfile.Decoder, node *yaml.Node, key string) {
	d.from = decodePath(r, node, key)
}

// DecodeYAML implements yamlfile.Custom.
func (h *Harbor) DecodeYAML(r yamlfile.Decoder, node *yaml.Node, key string) {
	h.from = decodePath(r, node, key)
}

// TakesKeys tells package yamlfile that a misplaced key may belong in a solution.
func (*Solution) TakesKeys() {}

// DecodeYAML implements yamlfile.Custom.
func (s *Solution) DecodeYAML(r yamlfile.Decoder, node *yaml.Node, key string) {
	if node.Kind == yaml.MappingNode && yamlfile.Member(node, "path") == nil && yamlfile.Member(node, "git") == nil {
		r.DecodeFields(node, s, key)
		if len(node.Content) == 0 {
			r.Reject(node, key, "is empty: give files, a patch or an answer")
		}
		return
	}
	s.Files = &Tree{}
	r.Lines[key+".files"] = node.Line
	s.Files.DecodeYAML(r, node, key)
}
