package mpi_test

import (
	"fmt"
	"log"

	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/mpi"
)

func ExampleRun() {
	err := mpi.Run(func(team train.Team) error {
		// Each rank loads the model and the data, and passes these to train.Fit.
		options := train.Options{Epochs: 5, BatchSize: 256, Team: team}
		if team == nil || team.Rank() == 0 {
			fmt.Println("batches of", options.BatchSize, "however many share them")
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: batches of 256 however many share them
}
