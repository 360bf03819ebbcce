package config

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
)

// updateFile replaces the file that path leads to with what change makes of it.
// A reader, or a crash, finds either the old text or the new.
func updateFile(path string, change func([]byte) ([]byte, error)) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return errors.New("cannot save to what is not a regular file")
	}
	old, err := readBounded(path)
	if err != nil {
		return err
	}
	data, err := change(old)
	if err != nil || bytes.Equal(data, old) {
		return err
	}
	temporary, err := os.CreateTemp(filepath.Dir(path), ".carpool-save-*")
	if err != nil {
		return fmt.Errorf("saving needs a temporary file in the same directory: %w", err)
	}
	err = errors.Join(fillLike(temporary, info, data), temporary.Close())
	if err == nil {
		err = renameOver(temporary.Name(), path, old)
	}
	if err != nil {
		os.Remove(temporary.Name())
		return err
	}
	if err := syncDirectory(filepath.Dir(path)); err != nil {
		return fmt.Errorf("the file was saved, but may not survive a power failure: %w", err)
	}
	return nil
}

// fillLike settles who may read the file before there is anything to read.
func fillLike(file *os.File, model fs.FileInfo, data []byte) error {
	mode := model.Mode()
	if uid, gid, ok := ownerOf(model); ok && file.Chown(uid, gid) != nil && file.Chown(-1, gid) != nil {
		// The group is now another, which gets no more than everyone does.
		mode &^= 0o070 &^ (mode << 3)
	}
	if err := file.Chmod(mode); err != nil {
		return err
	}
	if _, err := file.Write(data); err != nil {
		return err
	}
	return file.Sync()
}

// ownerOf uses reflection because the fields' type is in syscall, and differs by system.
func ownerOf(info fs.FileInfo) (uid, gid int, ok bool) {
	stat := reflect.Indirect(reflect.ValueOf(info.Sys()))
	if stat.Kind() != reflect.Struct {
		return 0, 0, false
	}
	user, group := stat.FieldByName("Uid"), stat.FieldByName("Gid")
	if !user.CanUint() || !group.CanUint() {
		return 0, 0, false
	}
	return int(user.Uint()), int(group.Uint()), true
}

// renameOver looks at the file once more, as editors take no lock that could be shared.
func renameOver(temporary, path string, expected []byte) error {
	data, err := readBounded(path)
	if err != nil {
		return err
	}
	if !bytes.Equal(data, expected) {
		return errors.New("the file was edited while it was being saved; save again")
	}
	return os.Rename(temporary, path)
}

func syncDirectory(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}
