module github.com/go-qat/qat

go 1.26
