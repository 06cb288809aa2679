# A saccade client for R 4.1 or later, with httr2 and jsonlite. README.md describes it.

# The outputs for an image: a file's path, or pixels as png::readPNG and jpeg::readJPEG give them.
saccade_image <- function(image, ...) saccade_post(as_image_file(image), ...)

# The matches of two images, or of two lists of keypoints and descriptors, as saccade_image gives.
saccade_match <- function(first, second, ...) {
  part <- function(side) {
    file <- if (is.list(side)) as_features_file(side) else as_image_file(side)
    c(charToRaw(sprintf("--%s\r\n%s\r\n\r\n", boundary, disposition)), file, charToRaw("\r\n"))
  }
  boundary <- paste0("saccade-", basename(tempfile("")))
  disposition <- 'Content-Disposition: form-data; name="file"; filename="file"'
  form <- c(part(first), part(second), charToRaw(sprintf("--%s--\r\n", boundary)))
  type <- paste0("multipart/form-data; boundary=", boundary)
  outputs <- saccade_post(form, ..., .route = "/match", .type = type)
  # R counts from 1.
  if (!is.null(outputs[["matches"]])) outputs$matches <- outputs$matches + 1L
  outputs
}

# The outputs for any other vector, matrix or array.
saccade_array <- function(values, ...) saccade_post(as_npy(values), ...)

# `...` holds the parameters of /infer.
saccade_post <- function(body, ..., url = "http://localhost:8000", token = NULL, tries = 20,
                         ca_file = Sys.getenv("SACCADE_CA_FILE"), .route = "/infer",
                         .type = "application/octet-stream") {
  # paste alone would write version 100000 as 1e+05, and 0.5 as 0,5 under options(OutDec = ",").
  as_text <- \(x) paste(if (is.numeric(x)) sprintf("%.15g", x) else x, collapse = ",")
  explain <- function(response) {
    if (identical(httr2::resp_content_type(response), "application/json")) {
      httr2::resp_body_json(response)$error
    }
  }
  query <- lapply(Filter(Negate(is.null), list(...)), as_text)
  if ("format" %in% names(query)) stop("leave out format: the result is always a list of arrays")
  request <- httr2::request(paste0(sub("/$", "", url), .route)) |>
    httr2::req_url_query(!!!query, format = "safetensors") |>
    httr2::req_body_raw(body, .type) |>
    httr2::req_error(body = explain) |>
    # A 503 says how long to wait. Old httr2 also retries a refused connection, after `backoff`.
    httr2::req_retry(max_tries = tries, backoff = \(attempt) 0.1)
  if (!is.null(token)) request <- httr2::req_auth_bearer_token(request, token)
  if (isTRUE(nzchar(ca_file))) request <- httr2::req_options(request, cainfo = path.expand(ca_file))
  response <- httr2::req_perform(request)
  outputs <- read_safetensors(httr2::resp_body_raw(response))
  about <- jsonlite::parse_json(httr2::resp_header(response, "Saccade-Result"))
  attributes(outputs) <- c(attributes(outputs), about)
  outputs
}

# Draws the pixels with the keypoints on them, in the keypoints' coordinates. `...` goes to points.
saccade_plot <- function(image, features, pch = 20, col = "green", ...) {
  colors <- as.matrix(as.raster(as_pixels(image)))
  # The daemon turns a file upright by its EXIF tag, and R's readers do not.
  seen <- attr(features, "image")
  if (seen$orientation >= 5) colors <- t(colors)
  if (seen$orientation %in% c(2, 3, 6, 7)) colors <- colors[, ncol(colors):1]
  if (seen$orientation %in% c(3, 4, 7, 8)) colors <- colors[nrow(colors):1, ]
  if (any(dim(colors) != c(seen$height, seen$width))) stop("the keypoints are another image's")
  # Pixel centres are at whole numbers from 0, and y points down.
  x <- c(0, seen$width) - 0.5
  y <- c(seen$height, 0) - 0.5
  plot.new()
  plot.window(x, y, asp = 1, xaxs = "i", yaxs = "i")
  rasterImage(colors, x[1], y[1], x[2], y[2], interpolate = FALSE)
  points(features$keypoints, pch = pch, col = col, ...)
}

# One object's mask from a detector's outputs, as a logical matrix of height x width.
saccade_mask <- function(outputs, index) {
  digits <- utf8ToInt(outputs$masks[[index]]) - 48
  # COCO's run lengths have five bits a digit, lowest first. 32 marks that another follows.
  numbers <- split(digits %% 32, cumsum(c(TRUE, head(digits, -1) < 32)))
  signed <- \(x) sum(x * 32^(seq_along(x) - 1)) - (tail(x, 1) >= 16) * 32^length(x)
  runs <- vapply(numbers, signed, 0)
  for (i in seq_along(runs)[-(1:3)]) runs[i] <- runs[i] + runs[i - 2]
  matrix(rep(seq_along(runs) %% 2 == 0, runs), attr(outputs, "image")$height)
}

as_image_file <- function(image) {
  if (is.character(image)) {
    if (!isTRUE(file_test("-f", image))) stop("give the path of one file, not ", toString(image))
    # req_body_file would have nothing left to send on a retry.
    return(readBin(image, "raw", file.size(image)))
  }
  pixels <- as_pixels(image)
  levels <- round(pixels * 255)
  # As bytes they are an eighth of the size, and give the same answer as their file.
  if (all(levels / 255 == pixels)) pixels <- array(as.raw(levels), dim(pixels))
  as_npy(pixels)
}

# safetensors, with the digest by which the daemon refuses to mix two models' features.
as_features_file <- function(features) {
  if (!is.matrix(features[["keypoints"]]) || !is.matrix(features[["descriptors"]])) {
    stop("features must have the matrices keypoints and descriptors")
  }
  about <- attributes(features)[intersect(c("digest", "image"), names(attributes(features)))]
  summary <- as.character(jsonlite::toJSON(about, auto_unbox = TRUE))
  header <- if (length(about)) list("__metadata__" = list(saccade.result = summary)) else list()
  values <- raw()
  for (name in intersect(c("keypoints", "descriptors", "scores"), names(features))) {
    more <- writeBin(as.double(t(features[[name]])), raw(), size = 4, endian = "little")
    span <- length(values) + c(0L, length(more))
    shape <- I(dim(as.array(features[[name]])))
    header[[name]] <- list(dtype = "F32", shape = shape, data_offsets = span)
    values <- c(values, more)
  }
  text <- charToRaw(jsonlite::toJSON(header, auto_unbox = TRUE))
  c(writeBin(c(length(text), 0L), raw(), endian = "little"), text, values)
}

# Height x width, or height x width x 3, in 0..1. Alpha is dropped, as the daemon drops a file's.
as_pixels <- function(image) {
  if (is.object(image) || !length(dim(image)) %in% 2:3 ||
    identical(attr(image, "color.space"), "CMYK")) {
    stop("an image must be a plain gray or RGB array, height first; send any other as a file")
  }
  white <- if (is.integer(image) || is.raw(image)) 255 else 1
  pixels <- array(as.double(image) / white, dim(image))
  if (!isTRUE(all(pixels >= 0 & pixels <= 1))) {
    stop("pixels must be doubles in 0..1 or integers in 0..255, with no NA")
  }
  planes <- dim(pixels)[3]
  if (planes %in% 1:2) pixels[, , 1] else if (planes %in% 4) pixels[, , 1:3] else pixels
}

# .npy has a flag for R's column-major order, so x[i, j] arrives as x[i - 1, j - 1].
as_npy <- function(x) {
  type <- c(double = "<f8", integer = "<i4", logical = "|b1", raw = "|u1")[typeof(x)]
  if (is.na(type) || is.object(x)) stop("send plain doubles, integers, logicals or raw bytes")
  if (!is.double(x) && anyNA(x)) stop("only doubles can hold NA, which arrives as NaN")
  shape <- paste(sprintf("%d,", dim(as.array(x))), collapse = "")
  header <- sprintf("{'descr': '%s', 'fortran_order': True, 'shape': (%s)}", type, shape)
  header <- paste0(header, strrep(" ", -(nchar(header) + 11) %% 64), "\n")
  values <- if (is.logical(x)) as.raw(x) else writeBin(as.vector(x), raw(), endian = "little")
  size <- writeBin(nchar(header), raw(), size = 2, endian = "little")
  c(as.raw(0x93), charToRaw("NUMPY"), as.raw(c(1, 0)), size, charToRaw(header), values)
}

read_safetensors <- function(bytes) {
  header_size <- read_values(bytes[1:8], "U64")
  text <- rawToChar(bytes[8 + seq_len(header_size)])
  Encoding(text) <- "UTF-8"
  header <- jsonlite::parse_json(text, simplifyVector = TRUE)
  marks <- header[["__metadata__"]]
  header[["__metadata__"]] <- NULL
  Map(name = names(header), entry = header, f = function(name, entry) {
    span <- 8 + header_size + entry$data_offsets
    values <- read_values(bytes[span[1] + seq_len(diff(span))], entry$dtype)
    if (length(entry$shape) < 2) return(values)
    # The file is row-major.
    values <- aperm(array(values, rev(entry$shape)))
    if (!identical(marks[[name]], "text")) return(values)
    # Each row is a string in UTF-8, padded with zeros.
    labels <- vapply(asplit(values, 1), \(row) rawToChar(as.raw(row[row != 0])), "")
    Encoding(labels) <- "UTF-8"
    as.vector(labels)
  })
}

read_values <- function(bytes, type) {
  if (type == "BOOL") return(as.logical(bytes))
  read <- \(what, size, signed = TRUE) {
    readBin(bytes, what, length(bytes) / size, size, signed, endian = "little")
  }
  size <- as.integer(substring(type, 2)) / 8
  if (type == "F16") return(from_float16(read("integer", 2, signed = FALSE)))
  if (startsWith(type, "F")) return(read("double", size))
  signed <- startsWith(type, "I")
  if (size <= 2) return(read("integer", size, signed))
  # R's integers stop short of 32 bits, so wider ones are summed from 16-bit words into doubles.
  words <- matrix(read("integer", 2, signed = FALSE), nrow = size / 2)
  top <- nrow(words)
  if (signed) words[top, ] <- words[top, ] - 65536 * (words[top, ] >= 32768)
  values <- colSums(words * 65536^(seq_len(top) - 1))
  if (any(abs(values) >= 2^53)) warning("integers beyond 2^53 are rounded")
  values
}

# readBin has no 16-bit floats, so these are worked out from their bits.
from_float16 <- function(bits) {
  exponent <- bits %/% 1024 %% 32
  fraction <- bits %% 1024
  size <- (fraction + 1024 * (exponent > 0)) * 2^(pmax(exponent, 1) - 25)
  size[exponent == 31] <- ifelse(fraction[exponent == 31] == 0, Inf, NaN)
  size * (1 - 2 * (bits >= 32768))
}
