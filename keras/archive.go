package keras

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/go-qat/qat/convert/quantizeml"
	"github.com/go-qat/qat/internal/hdf5"
	"github.com/go-qat/qat/internal/kerasfile"
	"github.com/go-qat/qat/layers"
)

// The members of a .keras archive.
const (
	configMember       = "config.json"
	metadataMember     = "metadata.json"
	weightsMember      = "model.weights.h5"
	quantizationMember = "quantization.json"
	historyMember      = "history.json"
	originMember       = "quantizeml.h5" // see [quantizeml.Origin]
)

// Limits on a file, far above those that people make.
const (
	maxFile      = 1 << 31 // bytes, also of an archive's weights
	freeConfig   = 1 << 25 // bytes of JSON that any archive may hold; a larger one may hold its own size
	maxExpansion = 100     // of compressed weights, past 32 MiB
)

// What our files say about who wrote them.
const (
	writtenVersion = "3.0.0"
	writerKey      = "writer"
	writer         = "qat"
)

func parseArchive(data []byte) (*contents, error) {
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, fmt.Errorf("the archive is truncated or damaged: %w", err)
	}
	members, assets, assetBytes := map[string][]byte{}, map[string][]byte{}, uint64(0)
	for _, f := range archive.File {
		name, limit := path.Base(f.Name), uint64(max(freeConfig, len(data)))
		switch _, asset, isAsset := strings.Cut(f.Name, "assets/"); {
		case isAsset && name == vocabularyAsset:
			assetBytes += min(f.UncompressedSize64, limit+1)
			if assetBytes > limit {
				return nil, fmt.Errorf("its vocabularies expand past the limit of %d bytes", limit)
			}
			if assets[treePath(asset)], err = readMember(f); err != nil {
				return nil, fmt.Errorf("%s is damaged: %w", f.Name, err)
			}
			continue
		case isAsset:
			continue
		case name == weightsMember || name == originMember:
			limit = min(max(limit, maxExpansion*uint64(len(data))), maxFile)
		case name != configMember && name != metadataMember && name != quantizationMember && name != historyMember:
			continue
		}
		if members[name] != nil {
			return nil, fmt.Errorf("the archive holds %s twice", name)
		}
		if f.UncompressedSize64 > limit {
			return nil, fmt.Errorf("%s expands to %d bytes, past the limit of %d", name, f.UncompressedSize64, limit)
		}
		if members[name], err = readMember(f); err != nil {
			return nil, fmt.Errorf("%s is damaged: %w", name, err)
		}
		if path.Ext(name) == ".json" {
			if err := kerasfile.CheckJSON(members[name], len(data)); err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	if members[configMember] == nil || members[weightsMember] == nil {
		return nil, errors.New("want a .keras archive, got a zip file that lacks " + configMember + " or " + weightsMember)
	}
	weights, err := hdf5.Parse(members[weightsMember])
	if err != nil {
		return nil, fmt.Errorf("%s: %w", weightsMember, err)
	}
	metadata, _ := kerasfile.ParseJSON(members[metadataMember]) // without it, the config tells the version
	return &contents{
		config: members[configMember], weights: weights, assets: assets,
		quantization: members[quantizationMember], history: members[historyMember],
		version: metadata.Text("keras_version"), ours: metadata[writerKey] == writer, origin: members[originMember],
		iterations: iterations(weights),
	}, nil
}

// readMember reads to the end, where the size and the checksum are verified.
func readMember(f *zip.File) ([]byte, error) {
	r, err := f.Open()
	if err != nil {
		return nil, err
	}
	data := bytes.NewBuffer(make([]byte, 0, f.UncompressedSize64+bytes.MinRead))
	_, err = data.ReadFrom(r)
	return data.Bytes(), errors.Join(err, r.Close())
}

func writeArchive(w io.Writer, m *layers.Model, s standIns) error {
	root, err := encodeModel(m, s, false)
	if err != nil {
		return err
	}
	weights := s.layout().weightTree(m.Network())
	compiled := encodeCompiled(m)
	if compiled != nil {
		root["compile_config"] = compiled
		// Of the optimizer's state, only its count of steps and its rate are kept.
		o := m.Compiled.Optimizer
		scheduled := o.Settings["learning_rate"] != nil
		if scheduled || o.LearningRate != 0 {
			weights.SetDataset("optimizer/vars/0", hdf5.NewNumbers(nil, []int32{int32(o.Iterations)}))
		}
		if !scheduled && o.LearningRate != 0 {
			weights.SetDataset("optimizer/vars/1", hdf5.NewNumbers(nil, []float32{float32(o.LearningRate)}))
		}
	}
	metadata := object{"keras_version": writtenVersion, writerKey: writer}
	documents := map[string]any{configMember: root, metadataMember: metadata}
	if m.Quantization() != nil {
		documents[quantizationMember] = encodeQuantization(m)
	}
	if m.History != nil {
		documents[historyMember] = m.History
	}
	archive := zip.NewWriter(w)
	create := func(name string) (io.Writer, error) { return archive.CreateHeader(&zip.FileHeader{Name: name}) }
	for _, name := range sortedKeys(documents) {
		member, err := create(name)
		if err != nil {
			return err
		}
		if err := json.NewEncoder(member).Encode(documents[name]); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	origin := quantizeml.Origin(m)
	if origin != nil {
		member, err := create(originMember)
		if err != nil {
			return err
		}
		if _, err := member.Write(origin); err != nil {
			return err
		}
	}
	member, err := create(weightsMember)
	if err != nil {
		return err
	}
	return errors.Join(hdf5.Write(member, weights), archive.Close())
}
