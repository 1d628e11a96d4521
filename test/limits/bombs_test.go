package limits

import (
	"archive/zip"
	"bytes"
	"compress/flate"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"strings"

	"gitfn.dev/gitfn/test/support/gitserver"
)

// zipBomb returns a zip whose files each unpack to 1 MiB, and claim a size of their own.
func zipBomb(files int, claimed uint64) string {
	zeros := make([]byte, 1<<20)
	var deflated, out bytes.Buffer
	// Nothing fails that writes to memory.
	compressor, _ := flate.NewWriter(&deflated, flate.BestCompression)
	_, _ = compressor.Write(zeros)
	compressor.Close()
	w, sum := zip.NewWriter(&out), crc32.ChecksumIEEE(zeros)
	for i := range files {
		content, _ := w.CreateRaw(&zip.FileHeader{Name: fmt.Sprint(i), Method: zip.Deflate, CRC32: sum, CompressedSize64: uint64(deflated.Len()), UncompressedSize64: claimed})
		_, _ = content.Write(deflated.Bytes())
	}
	w.Close()
	return out.String()
}

// crowdedZip returns a zip whose table of contents has one entry many times.
func crowdedZip(files int) string {
	one := zipBomb(1, 1<<20)
	table, end := strings.LastIndex(one, "PK\x01\x02"), strings.LastIndex(one, "PK\x05\x06")
	record := []byte(one[end:])
	binary.LittleEndian.PutUint16(record[8:], uint16(files))
	binary.LittleEndian.PutUint16(record[10:], uint16(files))
	binary.LittleEndian.PutUint32(record[12:], uint32(files*(end-table)))
	return one[:table] + strings.Repeat(one[table:end], files) + string(record)
}

// treeBomb commits folders that each have the next many times. No work tree could hold them.
func treeBomb(levels, width int) func(*gitserver.Repo) {
	return func(r *gitserver.Repo) {
		store := func(entries string) string {
			cmd := r.Command(r.Work, "mktree")
			cmd.Stdin = strings.NewReader(entries)
			hash, err := cmd.Output()
			if err != nil {
				panic(err)
			}
			return strings.TrimSpace(string(hash))
		}
		entry := "100644 blob " + r.Git("rev-parse", "HEAD:steady.sh")
		for range levels {
			var entries strings.Builder
			for i := range width {
				fmt.Fprintf(&entries, "%s\t%d\n", entry, i)
			}
			entry = "040000 tree " + store(entries.String())
		}
		root := store(r.Git("ls-tree", "HEAD") + "\n" + entry + "\tcase\n")
		r.Git("update-ref", "HEAD", r.Git("commit-tree", "-p", "HEAD", "-m", "Folders", root))
	}
}
