module github.com/carpooldb/carpool/rowmap

go 1.26.0
