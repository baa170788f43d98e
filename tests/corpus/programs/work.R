# Packages with compiled code, LAPACK, errors that leave C by a longjmp, and forked workers.
cat("ready\n")
flush(stdout())
invisible(readLines(file("stdin"), n = 1))
library(splines)
library(parallel)
library(tools)
set.seed(1)
x <- runif(2000)
y <- sin(6 * x) + rnorm(2000, sd = 0.1)
square <- matrix(rnorm(150 * 150), 150)
results <- c(
    coef(lm(y ~ bs(x, df = 8))),
    predict(loess(y ~ x), 0.5),
    svd(square)$d,
    Mod(fft(y))[1:20],
    optim(c(-1, 1), function(p) 100 * (p[2] - p[1]^2)^2 + (1 - p[1])^2)$par,
    sum(vapply(1:200, function(i) tryCatch(solve(matrix(0, 2, 2)), error = function(e) i), 0)),
    unlist(mclapply(1:4, function(i) det(square[1:i, 1:i, drop = FALSE]), mc.cores = 2)),
    length(memCompress(serialize(square, NULL), "xz"))
)
writeLines(sprintf("%a", results), "result")
