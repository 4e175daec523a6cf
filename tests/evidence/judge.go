// Checks a ledger's checkpoints and proofs with Go's sumdb packages, which share no code with the ledger.
//
// Usage: judge PUBLIC_KEY SEGMENT... < output of `decision-ledger prove --json`
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	verifiers := note.VerifierList(must(note.NewVerifier(os.Args[1])))
	var leaves, stored []tlog.Hash
	hashes := tlog.HashReaderFunc(func(indexes []int64) (found []tlog.Hash, err error) {
		for _, index := range indexes {
			found = append(found, stored[index])
		}
		return found, nil
	})
	head := regexp.MustCompile(`^.*?,"content_hash":"[0-9a-f]{64}"`)
	for _, segment := range os.Args[2:] {
		for _, line := range bytes.Split(bytes.TrimSuffix(must(os.ReadFile(segment)), []byte("\n")), []byte("\n")) {
			stored = append(stored, must(tlog.StoredHashes(int64(len(leaves)), head.Find(line), hashes))...)
			leaves = append(leaves, tlog.RecordHash(head.Find(line)))
		}
	}

	accepted := 0
	for claims := json.NewDecoder(os.Stdin); claims.More(); accepted++ {
		var claim struct {
			Entry, Extends *int64
			Proof          []tlog.Hash
			Checkpoint     string
		}
		must(0, claims.Decode(&claim))
		body := strings.Split(must(note.Open([]byte(claim.Checkpoint), verifiers)).Text, "\n")
		size, root := must(strconv.ParseInt(body[1], 10, 64)), must(tlog.ParseHash(body[2]))
		if claim.Entry != nil {
			must(0, tlog.CheckRecord(claim.Proof, size, root, *claim.Entry, leaves[*claim.Entry]))
		} else {
			older := must(tlog.TreeHash(*claim.Extends, hashes))
			must(0, tlog.CheckTree(claim.Proof, size, root, *claim.Extends, older))
		}
	}
	fmt.Println(accepted)
}
