package trace

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/moeshmem/moeshmem/internal/tools/textfile"
)

// load returns a file's contents, decompressed, if they fit in limit bytes.
func load(path string, limit int64) ([]byte, error) {
	data, err := textfile.Read(path, limit, tooLarge(limit))
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("%w; give the path of a .npy, .pt, JSON or CSV file", failure.Err)
	}
	if err != nil || !bytes.HasPrefix(data, []byte("\x1f\x8b")) {
		return data, err
	}
	// A first pass only measures, since gzip's own record of the size wraps at 4 GiB.
	size, err := gunzip(io.Discard, data, limit+1)
	if err != nil {
		return nil, err
	}
	if size > limit {
		return nil, tooLarge(limit)
	}
	plain := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	_, err = gunzip(plain, data, size)
	return plain.Bytes(), err
}

func gunzip(to io.Writer, data []byte, limit int64) (size int64, err error) {
	reader, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		size, err = io.Copy(to, io.LimitReader(reader, limit))
	}
	if err != nil {
		return 0, fmt.Errorf("damaged gzip data (%w); copy or compress the file again", err)
	}
	return size, nil
}

func tooLarge(limit int64) error {
	return fmt.Errorf("the contents exceed the limit of %d MiB; keep fewer tokens, or only the layer needed", limit>>20)
}
