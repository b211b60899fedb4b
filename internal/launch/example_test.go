package launch_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/go-qat/qat/internal/launch"
)

// A test starts ranks of its own program. This needs mpirun, so it is only compiled.
func ExampleSite_Command() {
	site, err := launch.NewSite(os.Args[0])
	if err != nil {
		log.Fatal(err)
	}
	printed, err := site.Command(context.Background(), 2, "-test.run", "OneRank").Output()
	fmt.Println(string(printed), err, os.RemoveAll(site.Folder))
}
