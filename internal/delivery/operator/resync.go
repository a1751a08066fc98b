package operator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// Resync has the pipeline that runs with config read a table again, and reports its progress until
// it is done. If several do, pid must choose one; otherwise it may be 0.
func Resync(ctx context.Context, config, table string, pid int, report func(Progress)) error {
	prefix, err := socketPrefix(config)
	if err != nil {
		return err
	}
	entries, err := os.ReadDir(filepath.Dir(prefix))
	if err != nil {
		return err
	}
	var able, pids []string
	refusal := fmt.Errorf("no pipeline with a CDC input is running with %s: run this command as its user, on its host or in its container", config)
	for _, entry := range entries {
		rest, ours := strings.CutPrefix(entry.Name(), filepath.Base(prefix))
		owner, _, _ := strings.Cut(rest, "-")
		if !ours || pid != 0 && owner != strconv.Itoa(pid) {
			continue
		}
		switch err := ask(ctx, prefix+rest, request{protocol, table, true}, func(Progress) {}); {
		case err == nil:
			able, pids = append(able, prefix+rest), append(pids, owner)
		case errors.Is(err, syscall.ECONNREFUSED):
			_ = os.Remove(prefix + rest) // its process was killed
		default:
			refusal = err
		}
	}
	switch {
	case len(able) == 0:
		return refusal
	case len(able) > 1 && pids[0] != pids[len(pids)-1]:
		return fmt.Errorf("several processes capture %s with that config: choose one of %s with --pid", table, strings.Join(pids, ", "))
	}
	for _, path := range able {
		if err := ask(ctx, path, request{protocol, table, false}, report); err != nil {
			return err
		}
	}
	return nil
}

func ask(ctx context.Context, path string, asked request, report func(Progress)) error {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err := json.NewEncoder(conn).Encode(asked); err != nil {
		return err
	}
	for replies := json.NewDecoder(conn); ; {
		var r reply
		if replies.Decode(&r) != nil {
			return errors.New("the pipeline has stopped answering. A re-read that had started goes on when the pipeline does")
		} else if r.Error != "" {
			return errors.New(r.Error)
		}
		if report(r.Progress); r.Done {
			return nil
		}
	}
}
