// Package streams reads the tar archives, pipes and small files that the image packages handle.
package streams

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"path"
)

// MaxSmallFile limits a file that is read into memory, such as a manifest or a package database.
const MaxSmallFile = 64 << 20

// EachTarMember calls visit with each member of a tar archive, whose name it makes clean and absolute.
func EachTarMember(r io.Reader, visit func(name string, header *tar.Header, content io.Reader) error) error {
	archive := tar.NewReader(r)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return err
		}
		if err := visit(path.Join("/", header.Name), header, archive); err != nil {
			return err
		}
	}
}

// ReadSmall reads a whole file, and fails if it is larger than MaxSmallFile.
func ReadSmall(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxSmallFile+1))
	if len(data) > MaxSmallFile {
		return nil, fmt.Errorf("larger than the limit of %d MiB", MaxSmallFile>>20)
	}
	return data, err
}

// Pipe runs a producer and a consumer of one stream. It returns the error of the one that failed first.
func Pipe(produce func(io.Writer) error, consume func(io.Reader) error) error {
	r, w := io.Pipe()
	produced := make(chan error, 1)
	go func() {
		err := produce(w)
		produced <- err
		w.CloseWithError(err)
	}()
	err := consume(r)
	if err == nil {
		_, err = io.Copy(io.Discard, r)
	}
	select {
	case first := <-produced:
		if first != nil {
			return first
		}
		return err
	default:
	}
	r.CloseWithError(err)
	<-produced // It failed only because the consumer did.
	return err
}
