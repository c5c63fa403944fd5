//! As much of SPDY/3.1 as Kubernetes' streams use. The client opens every stream, and there is no
//! flow control.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::Mutex;

/// The first half of the first word of every control frame.
const CONTROL: u32 = 0x8003_0000;
const SYN_STREAM: u32 = CONTROL | 1;
const SYN_REPLY: u32 = CONTROL | 2;
const RST_STREAM: u32 = CONTROL | 3;
const PING: u32 = CONTROL | 6;
const FIN: u8 = 1;

const MAX_HEADER_BYTES: usize = 64 << 10;
const MAX_DATA_BYTES: usize = 32 << 10;

/// The protocol's dictionary for compressing headers is these words, each after its length, and
/// then the tail.
const DICTIONARY_WORDS: &str = "options,head,post,put,delete,trace,accept,accept-charset,\
    accept-encoding,accept-language,accept-ranges,age,allow,authorization,cache-control,connection,\
    content-base,content-encoding,content-language,content-length,content-location,content-md5,\
    content-range,content-type,date,etag,expect,expires,from,host,if-match,if-modified-since,\
    if-none-match,if-range,if-unmodified-since,last-modified,location,max-forwards,pragma,\
    proxy-authenticate,proxy-authorization,range,referer,retry-after,server,te,trailer,\
    transfer-encoding,upgrade,user-agent,vary,via,warning,www-authenticate,method,get,status,200 OK,\
    version,HTTP/1.1,url,public,set-cookie,keep-alive,origin";
const DICTIONARY_TAIL: &str = "100101201202205206300302303304305306307402405406407408409410411412\
    413414415416417502504505203 Non-Authoritative Information204 No Content301 Moved Permanently\
    400 Bad Request401 Unauthorized403 Forbidden404 Not Found500 Internal Server Error\
    501 Not Implemented503 Service UnavailableJan Feb Mar Apr May Jun Jul Aug Sept Oct Nov Dec \
    00:00:00 Mon, Tue, Wed, Thu, Fri, Sat, Sun, GMTchunked,text/html,image/png,image/jpg,image/gif,\
    application/xml,application/xhtml+xml,text/plain,text/javascript,publicprivatemax-age=gzip,\
    deflate,sdchcharset=utf-8charset=iso-8859-1,utf-,*,enq=0.";

pub(crate) type StreamId = u32;

/// What the client does with a stream.
pub(crate) enum Frame {
    /// It has been accepted already.
    Open(StreamId, BTreeMap<String, String>),
    Data {
        stream: StreamId,
        bytes: Vec<u8>,
        is_last: bool,
    },
    Reset(StreamId),
}

pub(crate) struct Reader {
    input: Box<dyn AsyncRead + Send + Unpin>,
    inflater: Decompress,
    deflater: Compress,
    writer: Writer,
}

/// Clones share the connection.
#[derive(Clone)]
pub(crate) struct Writer(Arc<Mutex<Box<dyn AsyncWrite + Send + Unpin>>>);

pub(crate) fn split(connection: impl AsyncRead + AsyncWrite + Send + 'static) -> (Reader, Writer) {
    let (input, output) = tokio::io::split(connection);
    let writer = Writer(Arc::new(Mutex::new(Box::new(output))));
    let reader = Reader {
        input: Box::new(input),
        inflater: Decompress::new(true),
        deflater: Compress::new(Compression::fast(), true),
        writer: writer.clone(),
    };
    (reader, writer)
}

impl Reader {
    /// Answers pings on the way. The end of the connection is an error.
    pub(crate) async fn next(&mut self) -> io::Result<Frame> {
        loop {
            let head = self.input.read_u32().await?;
            let [flags, high, middle, low] = self.input.read_u32().await?.to_be_bytes();
            let mut body = vec![0; u32::from_be_bytes([0, high, middle, low]) as usize];
            self.input.read_exact(&mut body).await?;

            match head {
                SYN_STREAM => return self.accept(&body).await,
                RST_STREAM => return Ok(Frame::Reset(take_number(&mut &body[..])?)),
                PING => self.writer.frame(PING, 0, &body).await?,
                stream if stream >> 31 == 0 => {
                    return Ok(Frame::Data {
                        stream,
                        bytes: body,
                        is_last: flags & FIN != 0,
                    });
                }
                _ => {}
            }
        }
    }

    async fn accept(&mut self, body: &[u8]) -> io::Result<Frame> {
        // After the stream's number come its parent's, a priority and a slot.
        let stream = take_number(&mut &body[..])?;
        let headers = self.inflate(body.get(10..).ok_or(io::ErrorKind::InvalidData)?)?;
        let headers = parse_headers(&headers)?;

        let no_headers = 0_u32.to_be_bytes();
        let mut reply = Vec::with_capacity(64);
        reply.extend(stream.to_be_bytes());
        self.deflater
            .compress_vec(&no_headers, &mut reply, FlushCompress::Sync)?;
        self.writer.frame(SYN_REPLY, 0, &reply).await?;

        Ok(Frame::Open(stream, headers))
    }

    fn inflate(&mut self, block: &[u8]) -> io::Result<Vec<u8>> {
        let start = self.inflater.total_in();
        let mut plain = Vec::with_capacity(MAX_HEADER_BYTES);

        match self
            .inflater
            .decompress_vec(block, &mut plain, FlushDecompress::Sync)
        {
            Err(error) if error.needs_dictionary().is_some() => {
                self.inflater.set_dictionary(&dictionary())?;
                let rest = &block[(self.inflater.total_in() - start) as usize..];
                self.inflater
                    .decompress_vec(rest, &mut plain, FlushDecompress::Sync)?
            }
            outcome => outcome?,
        };
        Ok(plain)
    }
}

impl Writer {
    pub(crate) async fn send(&self, stream: StreamId, bytes: &[u8]) -> io::Result<()> {
        for part in bytes.chunks(MAX_DATA_BYTES) {
            self.frame(stream, 0, part).await?;
        }
        Ok(())
    }

    /// Sends the last bytes of a stream.
    pub(crate) async fn finish(&self, stream: StreamId, bytes: &[u8]) -> io::Result<()> {
        self.send(stream, bytes).await?;
        self.frame(stream, FIN, &[]).await
    }

    async fn frame(&self, head: u32, flags: u8, body: &[u8]) -> io::Result<()> {
        let length = u32::from(flags) << 24 | body.len() as u32;
        let frame = [&head.to_be_bytes(), &length.to_be_bytes(), body].concat();

        let mut output = self.0.lock().await;
        output.write_all(&frame).await?;
        output.flush().await
    }
}

fn dictionary() -> Vec<u8> {
    let mut dictionary = Vec::new();
    for word in DICTIONARY_WORDS.split(',') {
        dictionary.extend((word.len() as u32).to_be_bytes());
        dictionary.extend(word.as_bytes());
    }
    dictionary.extend(DICTIONARY_TAIL.as_bytes());
    dictionary
}

fn parse_headers(mut block: &[u8]) -> io::Result<BTreeMap<String, String>> {
    let count = take_number(&mut block)?;
    (0..count)
        .map(|_| Ok((take_text(&mut block)?, take_text(&mut block)?)))
        .collect()
}

fn take_number(bytes: &mut &[u8]) -> io::Result<u32> {
    let (number, rest) = bytes
        .split_first_chunk()
        .ok_or(io::ErrorKind::InvalidData)?;
    *bytes = rest;
    Ok(u32::from_be_bytes(*number))
}

fn take_text(bytes: &mut &[u8]) -> io::Result<String> {
    let length = take_number(bytes)? as usize;
    let text = bytes
        .split_off(..length)
        .ok_or(io::ErrorKind::InvalidData)?;
    Ok(String::from_utf8_lossy(text).into())
}
