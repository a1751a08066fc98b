package function

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"time"
)

// keepUnused is how long a build that nothing starts stays in the cache.
const keepUnused = 30 * 24 * time.Hour

// Build returns the path of the program's executable: one that was built ahead
// from this very source, or one from the cache. It calls say before it compiles.
func (p *Program) Build(ctx context.Context, say func(string)) (string, error) {
	fingerprint, err := p.fingerprint()
	if err != nil {
		return "", err
	}
	exe, stale := p.prebuilt(fingerprint)
	if exe != "" {
		return exe, nil
	}
	tools, err := findToolchain(ctx, p.def.Platform)
	if err != nil {
		return "", errors.Join(stale, err)
	}
	if stale != nil {
		say(stale.Error())
	}
	return p.cached(ctx, tools, fingerprint, say)
}

func (p *Program) cached(ctx context.Context, tools toolchain, fingerprint string, say func(string)) (string, error) {
	cache, err := cacheDir()
	if err != nil {
		return "", fmt.Errorf("no directory for built functions (set FOZ_CACHE_DIR to a writable one): %w", err)
	}
	key := sha256.Sum256([]byte(tools.settings + fingerprint))
	exe := filepath.Join(cache, p.def.Platform.executable(fmt.Sprintf("%x", key[:16])))
	if _, err := os.Stat(exe); err == nil {
		_ = os.Chtimes(exe, time.Time{}, time.Now()) // the cache may be read-only
		return exe, nil
	}

	say("Compiling the function; the first build on a machine can take a minute")
	prune(cache)
	scratch, err := os.MkdirTemp(cache, "build-")
	if err != nil {
		return "", fmt.Errorf("can't build in %s (set FOZ_CACHE_DIR to a writable directory): %w", cache, err)
	}
	defer os.RemoveAll(scratch)
	built, err := p.compile(ctx, tools, scratch)
	if err != nil {
		return "", err
	}
	if now, _ := p.fingerprint(); now != fingerprint {
		return "", fmt.Errorf("the files in %s changed while the function was being compiled", p.dir)
	}
	if err := os.Rename(built, exe); err != nil {
		if _, missing := os.Stat(exe); missing != nil { // Windows won't replace one that another Foz built meanwhile and runs
			return "", err
		}
	}
	return exe, nil
}

func cacheDir() (string, error) {
	root := os.Getenv("FOZ_CACHE_DIR")
	if root == "" {
		user, err := os.UserCacheDir()
		if err != nil {
			return "", err
		}
		root = filepath.Join(user, "foz")
	}
	dir, err := filepath.Abs(filepath.Join(root, "functions"))
	if err != nil {
		return "", err
	}
	return dir, os.MkdirAll(dir, 0o700)
}

var cacheEntry = regexp.MustCompile(`^([0-9a-f]{32}(\.exe)?|build-\d+)$`)

// prune is housekeeping: a failure only leaves a file behind.
func prune(cache string) {
	entries, _ := os.ReadDir(cache)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && cacheEntry.MatchString(entry.Name()) && time.Since(info.ModTime()) > keepUnused {
			_ = os.RemoveAll(filepath.Join(cache, entry.Name()))
		}
	}
}
