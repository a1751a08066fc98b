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
	// So many parts are read or removed at once, and so many bytes are read ahead.
	atOnce, ahead = 16, 16 << 20
)

// part is an append to a log on a server that can't append: a file of its line
// of the notes, and its data. It is renamed into place, so none is ever torn.
type part struct {
	name string
	// size is the file's.
	start, end, size int64
}

func (u *use) addPart(log string, at int64, data, line []byte) error {
	name := path.Join(log, fmt.Sprintf(partName, at, at+int64(len(data))))
	err := u.writeAt(scratchOf(log), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0, slices.Concat(line, data))
	if err == nil {
		return u.renameTo(scratchOf(log), name)
	} else if store.IsRefused(err) {
		_ = u.remove(scratchOf(log)) // on a full disk, publishing needs that room
	}
	return err
}

// partsOf gives a log's parts in order. They follow its data, if it has that too.
func (u *use) partsOf(log string) (parts []part, err error) {
	infos, err := u.readDir(log)
	for _, info := range infos {
		p := part{name: path.Join(log, info.Name()), size: info.Size()}
		if _, err := fmt.Sscanf(info.Name(), partName, &p.start, &p.end); err == nil && info.Name() == fmt.Sprintf(partName, p.start, p.end) {
			parts = append(parts, p)
		}
	}
	slices.SortFunc(parts, func(a, b part) int { return cmp.Compare(a.start, b.start) })
	return parts, err
}

// readPart gives a part's note, and its data if that is wanted.
func (u *use) readPart(p part, withData bool) (note, data []byte, err error) {
	lineSize := p.size - (p.end - p.start)
	if lineSize <= 0 || lineSize > min(maxLine, p.size) {
		return nil, nil, u.damaged(p.name, "has the wrong size")
	}
	h, err := u.open(p.name, os.O_RDONLY)
	if err != nil {
		return nil, nil, u.lost(p.name, err)
	}
	if h.size = lineSize; withData {
		h.size = p.size
	}
	content := make([]byte, h.size)
	_, err = io.ReadFull(h, content)
	if err = cmp.Or(err, h.Close()); err != nil {
		return nil, nil, err
	}
	end, note, ok := parseLine(content[:lineSize])
	if !ok || end != p.end {
		return nil, nil, u.damaged(p.name, "has the wrong size or checksum")
	}
	return note, content[lineSize:], nil
}

// partReader goes through parts, and reads several at once, as each takes round trips.
type partReader struct {
	*use
	withData bool
	parts    []part
	// at is where the first of parts must start.
	at   int64
	read []readPart
}

type readPart struct {
	end        int64
	note, data []byte
	err        error
}

// next ends with io.EOF.
func (r *partReader) next() readPart {
	if len(r.read) == 0 {
		n := 0
		for size := int64(0); n < min(len(r.parts), atOnce) && size < ahead && r.parts[n].start == r.at; n++ {
			size, r.at = size+r.parts[n].size, r.parts[n].end
		}
		if len(r.parts) == 0 {
			return readPart{err: io.EOF}
		} else if n == 0 {
			return readPart{err: r.short(path.Dir(r.parts[0].name), r.at, r.parts[len(r.parts)-1].end)}
		}
		r.read = make([]readPart, n)
		_ = inParallel(n, func(i int) error {
			p := &r.read[i]
			p.end = r.parts[i].end
			p.note, p.data, p.err = r.readPart(r.parts[i], r.withData)
			return nil
		})
		r.parts = r.parts[n:]
	}
	p := r.read[0]
	r.read = r.read[1:]
	return p
}

// partData reads the data of parts as one.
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
	group.SetLimit(atOnce)
	for i := 0; i < n && failed.Err() == nil; i++ {
		group.Go(func() error { return work(i) })
	}
	return group.Wait()
}
