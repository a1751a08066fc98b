package filesystem

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/foz-stream/foz/internal/sink/files/store"
)

const (
	// partName has the size of the log before and after the part.
	partName = "%016d-%016d"
	// At most concurrency parts are read or removed at once, and about readAhead bytes are read ahead.
	concurrency, readAhead = 16, 16 << 20
)

// part is one batch of a log on a server that can't append: a file with its line of the index, and
// then its data. It is renamed into place, so it is never torn.
type part struct {
	name string
	// size is the file's.
	start, end, size int64
}

func (op *operation) addPart(log string, at int64, data, line []byte) error {
	name := path.Join(log, fmt.Sprintf(partName, at, at+int64(len(data))))
	err := op.writeAt(scratchOf(log), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0, slices.Concat(line, data))
	if err == nil {
		return op.renameTo(scratchOf(log), name)
	} else if store.IsRefused(err) {
		_ = op.remove(scratchOf(log)) // on a full disk, publishing needs that space
	}
	return err
}

// partsOf returns a log's parts in order. They follow its data file, if it has one.
func (op *operation) partsOf(log string) (parts []part, err error) {
	infos, err := op.readDir(log)
	for _, info := range infos {
		p := part{name: path.Join(log, info.Name()), size: info.Size()}
		if _, err := fmt.Sscanf(info.Name(), partName, &p.start, &p.end); err == nil && info.Name() == fmt.Sprintf(partName, p.start, p.end) {
			parts = append(parts, p)
		}
	}
	slices.SortFunc(parts, func(a, b part) int { return cmp.Compare(a.start, b.start) })
	return parts, err
}

// readPart returns a part's index entry, and its data if withData is set.
func (op *operation) readPart(p part, withData bool) (entry, data []byte, err error) {
	lineSize := p.size - (p.end - p.start)
	if lineSize <= 0 || lineSize > min(maxLine, p.size) {
		return nil, nil, op.damaged(p.name, "has the wrong size")
	}
	h, err := op.open(p.name, os.O_RDONLY)
	if err != nil {
		return nil, nil, op.missingIsDamage(p.name, err)
	}
	if h.size = lineSize; withData {
		h.size = p.size
	}
	content := make([]byte, h.size)
	_, err = io.ReadFull(h, content)
	if err = cmp.Or(err, h.Close()); err != nil {
		return nil, nil, err
	}
	end, entry, ok := parseLine(content[:lineSize])
	if !ok || end != p.end {
		return nil, nil, op.damaged(p.name, "has the wrong size or checksum")
	}
	return entry, content[lineSize:], nil
}

// partReader iterates over parts. It reads several at once, as each takes several round trips.
type partReader struct {
	*operation
	withData bool
	parts    []part
	// at is where the first of parts must start.
	at   int64
	read []readPart
}

type readPart struct {
	end         int64
	entry, data []byte
	err         error
}

// next ends with io.EOF.
func (r *partReader) next() readPart {
	if len(r.read) == 0 {
		n := 0
		for size := int64(0); n < min(len(r.parts), concurrency) && size < readAhead && r.parts[n].start == r.at; n++ {
			size, r.at = size+r.parts[n].size, r.parts[n].end
		}
		if len(r.parts) == 0 {
			return readPart{err: io.EOF}
		} else if n == 0 {
			return readPart{err: r.truncated(path.Dir(r.parts[0].name), r.at, r.parts[len(r.parts)-1].end)}
		}
		r.read = make([]readPart, n)
		_ = inParallel(n, func(i int) error {
			p := &r.read[i]
			p.end = r.parts[i].end
			p.entry, p.data, p.err = r.readPart(r.parts[i], r.withData)
			return nil
		})
		r.parts = r.parts[n:]
	}
	p := r.read[0]
	r.read = r.read[1:]
	return p
}

// partData reads the data of all parts as one stream.
type partData struct {
	partReader
	rest bytes.Reader
}

func (d *partData) Read(data []byte) (int, error) {
	for d.rest.Len() == 0 {
		p := d.next()
		if p.err != nil {
			return 0, p.err
		}
		d.rest.Reset(p.data)
	}
	return d.rest.Read(data)
}

func inParallel(n int, work func(i int) error) error {
	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(concurrency)
	for i := 0; i < n && failed.Err() == nil; i++ {
		group.Go(func() error { return work(i) })
	}
	return group.Wait()
}
