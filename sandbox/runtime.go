package sandbox

import (
	"context"
	"io"
)

// Runtime is a container engine. Its methods may be called concurrently.
type Runtime interface {
	// Info describes the engine, or says why it cannot be used and what to do about that.
	Info(ctx context.Context) (Info, error)
	// Load makes an image available. It is quick if the engine has it already.
	Load(ctx context.Context, image Image) error
	// Start runs the supervisor in a new container.
	Start(ctx context.Context, spec Spec) (Container, error)
	// Sweep removes the containers that a belljar process left behind when it died, and returns their number.
	Sweep(ctx context.Context) (int, error)
	Close() error
}

// Unloader is a Runtime that keeps images on this machine and can remove them.
type Unloader interface {
	// Unload removes an image by the digest of its manifest. An image that is absent is no error.
	Unload(ctx context.Context, digest string) error
}

// Info describes an engine. Callers decide by its capabilities; Name is only for messages and records.
type Info struct {
	Name     string
	Version  string
	Arch     string   // as GOARCH spells it
	Enforced []string // of cpus, memory, pids and workspace
	// LimitRemedy says how to make the engine enforce the limits that it does not.
	LimitRemedy string
	// Delegated lists the limits that the engine's own settings decide. It refuses any other limit that it cannot enforce.
	Delegated []string
	// Queues says that Start waits until there is room. A container that is started ahead of its trial
	// would then take room from the trials that are running.
	Queues bool
}

// Image is an OCI image that belljar built.
type Image struct {
	Digest       string // of the manifest
	ConfigDigest string
	// Archive writes one tar that holds both an OCI layout and Docker's manifest.json.
	Archive func(io.Writer) error

	// The remaining fields are optional. They let an engine skip the layers that it already has.

	// Layers are the digests of the uncompressed layers, lowest first.
	Layers []string
	// ArchiveFrom is Archive without the blobs of the lowest have layers.
	ArchiveFrom func(w io.Writer, have int) error
	// Blob opens the manifest, the configuration or a layer, and gives its size.
	Blob func(digest string) (io.ReadCloser, int64, error)
}

// Limits are the subject's resource limits. The engine adds the supervisor's headroom.
type Limits struct {
	CPUs      float64
	Memory    int64
	PIDs      int64
	Workspace int64
}

// Spec describes a container.
type Spec struct {
	Image  Image
	Limits Limits
	// Name says what the container is for. It need not be unique.
	Name string
	// Writable lists folders that get a tmpfs of the workspace's size, beside /work, /tmp and the subject's home.
	Writable []string
	// Protected lists folders that get such a tmpfs too, but one that only the supervisor can write.
	Protected []string
	// WritableRoot lets processes change the image's files, and run as root, for tasks that need it.
	WritableRoot bool
	// Disk, if set, is how many bytes the changes to a writable root may take. See Ending.DiskFull.
	Disk int64
	// NoWorkspace leaves the image's own /work and home folder in sight. It needs WritableRoot.
	NoWorkspace bool
	// WorkspaceOnDisk puts /work on the engine's disk, where its files do not count as memory.
	// Its size is then limited by the supervisor: see Ending.WorkspaceFull.
	WorkspaceOnDisk bool
	// Waiting, if set, is told why a start is delayed.
	Waiting func(reason string)
}

// Container is a started container. Reads and writes are the supervisor's stream.
type Container interface {
	io.ReadWriteCloser
	// Exit waits for the supervisor to end and reports how it did. If the engine itself ended the
	// container, the error is an ErrCut with the reason.
	Exit(ctx context.Context) (Exit, error)
	// Remove ends the container and frees all that it holds.
	Remove(ctx context.Context) error
}

// Pausable is a Container of an engine that can pause it.
type Pausable interface {
	// Paused says that the engine has paused the container. It is false if the engine cannot be asked.
	Paused(ctx context.Context) bool
}

// Exit is the engine's account of how a supervisor ended.
type Exit struct {
	Code      int
	OOMKilled bool
	Detail    string // the engine's reason, or the end of the supervisor's standard error
}
