package blobs

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"runtime"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// Sum is the SHA-256 of a blob's bytes.
type Sum [sha256.Size]byte

func (s Sum) String() string { return hex.EncodeToString(s[:]) }

// ParseSum reads a hash in hex.
func ParseSum(text string) (sum Sum, err error) {
	if len(text) == 2*len(sum) {
		if _, err := hex.Decode(sum[:], []byte(text)); err == nil {
			return sum, nil
		}
	}
	return sum, fmt.Errorf("%q is not a SHA-256 in hex", text)
}

// The ways in which a frame holds its blob.
const (
	kindRaw   = 'R'
	kindZstd  = 'Z'
	kindDelta = 'D' // the base's hash, then compressed instructions
	kindList  = 'L' // the hashes of the pieces
)

const (
	headerSize = 1 + sha256.Size + 8 + 4
	pieceSize  = 1 << 20
	// maxFrame bounds what one frame holds or expands to. Larger blobs are lists.
	maxFrame = 32 << 20
	// maxInMemory bounds a blob that is read into memory, since a short list can stand for terabytes.
	maxInMemory = 1 << 30
	// maxDepth bounds a chain of deltas, and so the cost of reading one.
	maxDepth = 255
	// packSize keeps each file well below the limits of Git hosts.
	packSize = 48 << 20
)

// frame locates a blob.
type frame struct {
	kind     byte
	depth    uint8 // known only for frames that this process wrote
	verified bool  // it has matched its hash since RememberVerified was called
	pack     int32
	stored   uint32
	offset   int64 // of the payload
	size     int64
}

func (f frame) header(sum Sum) []byte {
	header := append(append(make([]byte, 0, headerSize+int(f.stored)), f.kind), sum[:]...)
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(header, uint64(f.size)), f.stored)
}

func parseHeader(header []byte) (Sum, frame, bool) {
	f := frame{
		kind:   header[0],
		size:   int64(binary.BigEndian.Uint64(header[1+sha256.Size:])),
		stored: binary.BigEndian.Uint32(header[headerSize-4:]),
	}
	whole := f.kind == kindRaw || f.kind == kindZstd || f.kind == kindDelta
	ok := f.size >= 0 && f.stored <= maxFrame && (whole && f.size <= maxFrame || f.kind == kindList)
	return Sum(header[1:]), f, ok
}

// The options are constant and valid, so neither constructor can fail.
var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(min(4, runtime.GOMAXPROCS(0))),
			zstd.WithWindowSize(pieceSize), zstd.WithEncoderCRC(false), zstd.WithLowerEncoderMem(true))
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(2*maxFrame))
		return d
	})
)

// compress compresses data where that saves room.
func compress(data []byte) (kind byte, payload []byte) {
	if len(data) > 128 {
		if packed := encoder().EncodeAll(data, nil); len(packed) < len(data) {
			return kindZstd, packed
		}
	}
	return kindRaw, data
}

// ErrMissing says that no pack holds a blob.
var ErrMissing = errors.New("is missing")
