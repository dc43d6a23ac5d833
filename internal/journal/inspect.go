package journal

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strconv"

	bolt "go.etcd.io/bbolt"

	"github.com/berth-project/berth/internal/problem"
)

// inspect says why the file cannot be trusted. It only reads.
func inspect(path string) (err error) {
	// bbolt panics on much of what it does not expect, and reads through a mapping.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	// This reads only the headers, and its lock keeps the file still.
	db, err := bolt.Open(path, 0, &bolt.Options{ReadOnly: true, Timeout: lockPatience})
	if err != nil {
		return err
	}
	defer db.Close()
	file, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := checkPages(file, uint64(db.Info().PageSize)); err != nil {
		return err
	}
	return db.View(func(tx *bolt.Tx) (err error) {
		for found := range tx.Check() {
			err = found
		}
		if err != nil {
			return err
		}
		return checkRecords(tx, path)
	})
}

func checkRecords(tx *bolt.Tx, path string) error {
	meta := tx.Bucket(metaBucket)
	if meta == nil {
		return errors.New("it names no node")
	}
	found, err := strconv.Atoi(string(meta.Get(formatKey)))
	if err != nil {
		return errors.New("it names no format")
	}
	if found > format {
		return problem.New(problem.NodeFault, "cannot open the journal %s: it has format %d, and this version of Berth reads up to format %d", path, found, format).
			Fix("Run the version that wrote it, or a later one.")
	}
	for _, name := range buckets {
		if tx.Bucket(name) == nil {
			return fmt.Errorf("it lacks its %s", name)
		}
	}
	if stored := meta.Get(sumKey); (stored != nil || found != formatWithoutSum) && !bytes.Equal(stored, sumOf(tx).bytes()) {
		return errors.New("its records do not match their checksum")
	}
	var allocsErr error
	if found <= formatUnsealed {
		_, allocsErr = decode[Alloc](tx, nil, allocBucket)
	}
	_, mountsErr := decode[Mount](tx, nil, mountBucket)
	return errors.Join(allocsErr, mountsErr)
}
