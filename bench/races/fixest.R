# Time R's fixest for panels.py. Arguments: a CSV file, its text columns, a formula and clusters.
# It prints the best time in seconds, and then the coefficients.
suppressMessages(library(fixest))
arguments <- commandArgs(trailingOnly = TRUE)
labels <- strsplit(arguments[2], ",")[[1]]
data <- read.csv(arguments[1], colClasses = setNames(rep("character", length(labels)), labels), na.strings = "")
setFixest_nthreads(parallel::detectCores())
setFixest_notes(FALSE)
formula <- as.formula(arguments[3])
errors <- if (arguments[4] == "iid") "iid" else as.formula(arguments[4])
best <- Inf
end <- Sys.time() + 2
while (Sys.time() < end) {
  start <- Sys.time()
  model <- feols(formula, data, vcov = errors, lean = TRUE)
  best <- min(best, as.numeric(Sys.time() - start, units = "secs"))
}
cat(format(c(best, coef(model)), digits = 15))
