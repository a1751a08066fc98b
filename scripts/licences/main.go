// Licences checks that all the code linked into a program is under permissive
// licences, and can gather their texts. It is a module of its own, to keep its
// classifier out of Foz's go.mod.
//
//	go run -C scripts/licences . [-o NOTICES] DIR OS/ARCH...
package main

import (
	"bytes"
	"flag"
	"fmt"
	"log"
	"os"
)

func main() {
	log.SetFlags(0)
	output := flag.String("o", "", "write the licences and notices to this `file`")
	if flag.Parse(); flag.NArg() < 2 {
		log.Fatal("give the program's folder, and each OS/ARCH that it is built for")
	}
	modules, err := linked(flag.Arg(0), flag.Args()[1:])
	if err != nil {
		log.Fatal(err)
	}
	inPage, err := bundled(flag.Arg(0))
	if err != nil {
		log.Fatal(err)
	}
	goModules := len(modules) - 1
	modules = append(modules, inPage...)
	if err := judge(modules, exceptions); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("Read the licences of Go, %d modules and %d npm packages: all are permissive, but for %d listed exceptions\n", goModules, len(inPage), len(exceptions))
	if *output != "" {
		if err := os.WriteFile(*output, notices(modules), 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

func notices(modules []module) []byte {
	var out bytes.Buffer
	out.WriteString("Foz includes the software below, unchanged. The source of each module is at\nhttps://pkg.go.dev/MODULE@VERSION, and `go mod download MODULE@VERSION` fetches it.\n" +
		"Those marked npm: are in the console's page, minified; `npm pack NAME@VERSION` fetches one.\n")
	for _, m := range modules {
		for _, doc := range m.documents {
			fmt.Fprintf(&out, "\n======== %s@%s: %s ========\n\n%s\n", m.path, m.version, doc.name, bytes.TrimSpace(doc.text))
		}
	}
	return out.Bytes()
}
