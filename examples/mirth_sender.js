// Sends one message to Chartlens from Mirth Connect: Rhino, ES5, and the JDK's own classes.
// Save this as a code template, and call it from a JavaScript Writer destination:
//
//   return sendToChartlens($cfg('chartlensUrl'), $cfg('chartlensToken'), $cfg('chartlensKey'),
//                          channelId + '-' + connectorMessage.getMessageId(),
//                          connectorMessage.getRawData());
//
// A refusal throws, so the destination's queue tries again. The same reference is never
// screened twice. Returns the batch's id.
function sendToChartlens(url, token, publicKeyPem, reference, message) {
    var header = {alg: 'RSA-OAEP-256', enc: 'A256GCM', batch: String(reference), part: 1, parts: 1};
    // The byte-order mark says that the text is UTF-8 by now, whatever MSH-18 still declares.
    var jwe = chartlensEncrypt(publicKeyPem, JSON.stringify(header), '\uFEFF' + message);

    var connection = new java.net.URL(url + '/v1/submissions').openConnection();
    connection.setRequestMethod('POST');
    connection.setRequestProperty('Authorization', 'Bearer ' + token);
    connection.setRequestProperty('Content-Type', 'application/jose');
    connection.setConnectTimeout(10000);
    connection.setReadTimeout(600000);
    connection.setDoOutput(true);
    var writer = new java.io.OutputStreamWriter(connection.getOutputStream(), 'UTF-8');
    writer.write(jwe);
    writer.close();

    var accepted = connection.getResponseCode() < 300;
    var stream = accepted ? connection.getInputStream() : connection.getErrorStream();
    var scanner = new java.util.Scanner(stream, 'UTF-8').useDelimiter('\\A');
    var answer = JSON.parse(String(scanner.next()));
    scanner.close();
    if (!accepted) {
        throw new Error('Chartlens refused the message: ' + answer.message);
    }
    return answer.id;
}

function chartlensEncrypt(publicKeyPem, header, text) {
    var crypto = javax.crypto;
    var spec = java.security.spec;

    function utf8(string) {
        return new java.lang.String(string).getBytes('UTF-8');
    }
    function encode(bytes) {
        return String(java.util.Base64.getUrlEncoder().withoutPadding().encodeToString(bytes));
    }
    function random(length) {
        var bytes = java.lang.reflect.Array.newInstance(java.lang.Byte.TYPE, length);
        new java.security.SecureRandom().nextBytes(bytes);
        return bytes;
    }

    var der = java.util.Base64.getMimeDecoder().decode(
        utf8(String(publicKeyPem).replace(/-----[A-Z ]+-----/g, '')));
    var key = java.security.KeyFactory.getInstance('RSA').generatePublic(
        new spec.X509EncodedKeySpec(der));
    var rsa = crypto.Cipher.getInstance('RSA/ECB/OAEPPadding');
    rsa.init(crypto.Cipher.ENCRYPT_MODE, key, new crypto.spec.OAEPParameterSpec(
        'SHA-256', 'MGF1', spec.MGF1ParameterSpec.SHA256, crypto.spec.PSource.PSpecified.DEFAULT));

    var secret = random(32);
    var nonce = random(12);
    var encodedHeader = encode(utf8(header));
    var aes = crypto.Cipher.getInstance('AES/GCM/NoPadding');
    aes.init(crypto.Cipher.ENCRYPT_MODE, new crypto.spec.SecretKeySpec(secret, 'AES'),
        new crypto.spec.GCMParameterSpec(128, nonce));
    aes.updateAAD(utf8(encodedHeader));
    var sealed = aes.doFinal(utf8(text));
    var tag = sealed.length - 16;
    return [encodedHeader, encode(rsa.doFinal(secret)), encode(nonce),
        encode(java.util.Arrays.copyOfRange(sealed, 0, tag)),
        encode(java.util.Arrays.copyOfRange(sealed, tag, sealed.length))].join('.');
}
