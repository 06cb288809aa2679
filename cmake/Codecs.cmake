# The decoders in proto/image/codecs. Each is a module that the daemon opens at the first such image, and
# proto/image/decode.h says why. Without its library, a format is refused and the rest still builds.
set(codec_modules)

function(add_codec name)
  if(NOT SACCADE_KIT)
    pkg_check_modules(CODEC_${name} QUIET IMPORTED_TARGET ${ARGN})
  endif()
  if(NOT TARGET PkgConfig::CODEC_${name})
    if(NOT SACCADE_KIT)
      message(WARNING "This build will refuse ${name} files, for want of ${ARGN}.")
    endif()
    file(REMOVE ${PROJECT_BINARY_DIR}/libsaccade_${name}.so)
    return()
  endif()
  file(GLOB sources CONFIGURE_DEPENDS proto/image/codecs/${name}*.c)
  add_library(saccade_${name} MODULE ${sources})
  target_link_libraries(saccade_${name} PRIVATE proto PkgConfig::CODEC_${name})
  # An older library of the same name then fails to load, and not in the middle of a request.
  target_link_options(saccade_${name} PRIVATE LINKER:-z,now)
  set(codec_modules ${codec_modules} saccade_${name} PARENT_SCOPE)
endfunction()

add_codec(avif libavif>=0.11)
add_codec(jpeg2000 libopenjp2>=2.5) # the first that refuses a file that is cut short
add_codec(tiff libtiff-4>=4.5) # the first with an error handler for each file
add_codec(video libavformat>=59 libavcodec libavutil libswscale) # FFmpeg 5
add_codec(webp libwebp libwebpdemux)

# No installation carries FFmpeg, so the daemon says what to install. Debian names each package for its library.
set(video_advice "build it with FFmpeg's headers, from libavformat-dev and libswscale-dev")
if(TARGET saccade_video)
  string(REGEX MATCH "^[0-9]+" avformat ${CODEC_video_libavformat_VERSION})
  string(REGEX MATCH "^[0-9]+" swscale ${CODEC_video_libswscale_VERSION})
  set(video_advice "install FFmpeg's libraries there, as with apt-get install libavformat${avformat} libswscale${swscale}, or build its container image with --build-arg VIDEO=true")
endif()
set_source_files_properties(server/request/frames/video_thread.c PROPERTIES
  COMPILE_DEFINITIONS VIDEO_ADVICE="${video_advice}")

# Only these two may come from the folder that make fetched, which also holds what they link.
set(system_prefixes ${CMAKE_PREFIX_PATH})
set(system_modules ${codec_modules})
if(fetched_codecs)
  list(PREPEND CMAKE_PREFIX_PATH ${fetched_codecs})
  set(PKG_CONFIG_ARGN --define-variable=prefix=${fetched_codecs}) # The checkout may have moved.
endif()
add_codec(heic libheif>=1.23) # which holds a coded picture to its declared size
add_codec(jxl libjxl>=0.11) # the first whose memory can all be counted
set(CMAKE_PREFIX_PATH ${system_prefixes})
unset(PKG_CONFIG_ARGN)
set(fetched_modules)
if(fetched_codecs)
  set(fetched_modules ${codec_modules})
  list(REMOVE_ITEM fetched_modules ${system_modules})
endif()

# giflib itself ships no pkg-config file, and only some distributions add one.
find_package(GIF 5.1 QUIET)
if(GIF_FOUND AND NOT SACCADE_KIT)
  add_library(PkgConfig::CODEC_gif INTERFACE IMPORTED)
  target_link_libraries(PkgConfig::CODEC_gif INTERFACE GIF::GIF)
endif()
add_codec(gif libgif)
